import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { heapFlagsFor } from '../../src/platform/heap.ts';
import { Child } from '../lab/child.ts';
import { DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { describeWith } from '../lab/suite.ts';
import { range } from '../lab/waiting.ts';
import { freePort } from '../support/free-port.ts';

const COREFILE = '. {\n bind 127.0.0.1\n prometheus {$METRICS}\n whoami\n}\n';

async function heapLimitOf(command) {
  const server = await DnsServer.start(COREFILE, { command });
  await server.process.waitFor('metrics', () => server.probe('metrics'));
  return (await server.metric('truename_heap_limit_bytes')) / 2 ** 20;
}

describeWith(['unshare'], 'a server sizes its own heap', () => {
  test('in the same process, with its arguments and its environment', async () => {
    const server = await DnsServer.start(COREFILE, { command: TRUENAME, args: ['-quiet'] });
    const words = readFileSync(`/proc/${server.process.pid}/cmdline`, 'utf8').split('\0');
    expect(words.filter((word) => word.startsWith('--max-semi-space-size='))).toHaveLength(1);
    expect(words.slice(-2)).toEqual(['-quiet', '']);
    await server.process.waitFor('metrics', () => server.probe('metrics'));
  });

  test.each([
    [170, 109],
    [1024, 792],
  ])('under a memory limit of %i MiB, to %i', async (limit, expected) => {
    // The files of both versions of control groups, since not every machine lets a test make a group.
    const script = `mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory &&
      for file in memory.max memory.high memory/memory.limit_in_bytes memory/memory.soft_limit_in_bytes; do
        echo $0 >/sys/fs/cgroup/$file
      done && exec "$@"`;
    const prefix = ['unshare', '--mount', '--cgroup', 'sh', '-c', script, `${limit * 2 ** 20}`];
    expect(await heapLimitOf([...prefix, ...TRUENAME])).toBe(expected);
  });

  test("unless Node's own flags say otherwise", async () => {
    const flags = ['--max-old-space-size=200', '--max-semi-space-size=2'];
    expect(await heapLimitOf(TRUENAME.toSpliced(1, 0, ...flags))).toBe(206);
  });

  test('and reloads 2,000 blocks in the stock pod, but refuses what would not fit', {
    timeout: 120_000,
  }, async () => {
    const stub = (index) =>
      `z${index}.test {\n bind 127.0.0.1\n errors\n cache 30\n forward . 127.0.0.1:1\n}\n`;
    const corefile = (blocks) => COREFILE + range(blocks).map(stub).join('');
    const server = await DnsServer.start(corefile(2000), {
      command: TRUENAME.toSpliced(1, 0, ...heapFlagsFor(170)),
    });
    const outcomes = () => server.process.output.match(/Reloading complete|not enough memory/g) ?? [];
    for (const [index, blocks] of [2000, 2000, 12_000].entries()) {
      writeFileSync(join(server.directory, 'Corefile'), corefile(blocks));
      process.kill(server.process.pid, 'SIGUSR1');
      await expect.poll(() => outcomes().length, { timeout: 50_000 }).toBe(index + 1);
    }
    expect(outcomes()).toEqual(['Reloading complete', 'Reloading complete', 'not enough memory']);
    expect((await server.ask('a.example')).additional).toHaveLength(2);
  });

  test('and keeps a Corefile that it was handed as a descriptor', async () => {
    const directory = scratchDirectory({ Corefile: '. {\n bind 127.0.0.1\n whoami\n}\n' });
    const flags = ['-conf', '/dev/fd/3', '-dns.port', `${await freePort()}`];
    const server = new Child(['sh', '-c', 'exec "$@" 3<Corefile', 'sh', ...TRUENAME, ...flags], {
      cwd: directory,
    });
    await server.waitFor('banner', () => server.output.includes('truename-'));
    expect(server.output).toContain('on 127.0.0.1');
  });
});

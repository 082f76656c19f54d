import { beforeAll, expect, it } from 'vitest';
import { Child } from '../lab/child.ts';
import { TRUENAME } from '../lab/dns-server.ts';
import { describeWith } from '../lab/suite.ts';
import { inParallel, range } from '../lab/waiting.ts';
import { dataOf } from '../support/dns-client.ts';
import { answering } from '../support/mock-upstream.ts';
import { operate, SHOP_FILES, upstreamWith } from './support.ts';

describeWith([], 'truename cache', () => {
  let cached;
  let upstream;

  beforeAll(async () => {
    upstream = await upstreamWith(answering('192.0.2.1', 3600));
    const corefile = `. {
      bind 127.0.0.1
      kubernetes cluster.local {
        manifests cluster
      }
      cache 3600
      forward . ${upstream.address}
    }`;
    cached = await operate(corefile, { files: SHOP_FILES });
  });

  it('dumps the entries at and below a name, with no control character', async () => {
    await cached.server.ask('www.dump.test', 'A', { dnssecOk: true });
    await cached.server.ask('\\027[2j.dump.test', 'AAAA');
    await cached.server.ask('other.test');
    const { status, stdout, stderr } = await cached.run('cache', 'dump', 'dump.test');
    expect(stdout).toMatch(
      /^www.dump.test. A DO {2}NOERROR, \d+ s left of 3600\n {2}www.dump.test. \d+ IN A 192.0.2.1$/m,
    );
    expect(stdout).toContain('\\027[2j.dump.test. AAAA  NODATA');
    expect({ status, stderr }).toEqual({ status: 0, stderr: '2 entries\n' });
    expect((await cached.run('cache', 'dump', 'absent.test')).status).toBe(1);
  });

  it('streams a large dump whole, and ends quietly with its pipe', async () => {
    await inParallel(range(1500), 16, (index) => cached.server.ask(`host-${index}.many.test`));
    const { stdout } = await cached.run('cache', 'dump', 'many.test', '--json');
    expect(
      new Set(
        stdout
          .trimEnd()
          .split('\n')
          .map((line) => JSON.parse(line).name),
      ).size,
    ).toBe(1500);
    const words = [...TRUENAME, 'cache', 'dump', '--json', '--admin', cached.admin.path];
    const piped = await new Child(['sh', '-c', '{ "$@"; echo "exit $?" >&2; } | head -1', 'sh', ...words])
      .exited;
    expect(JSON.parse(piped.stdout)).toHaveProperty('secondsLeft');
    expect(piped.stderr).toBe('exit 0\n');
  });

  it('flushes a name, so that the next client gets the new address', async () => {
    const addressOf = async (name) => dataOf((await cached.server.ask(name)).answer).join();
    for (const _ of range(3)) for (const name of ['moved.test', 'a.moved.test']) await addressOf(name);
    upstream.script = answering('192.0.2.2', 3600);
    expect(await cached.run('cache', 'flush', 'Moved.test')).toMatchObject({
      status: 0,
      stdout: 'flushed 1 entry for moved.test.\n',
    });
    expect([await addressOf('moved.test'), await addressOf('a.moved.test')]).toEqual([
      '192.0.2.2',
      '192.0.2.1',
    ]);
    const { stdout } = await cached.run('cache', 'flush', 'moved.test', '--subtree', '--json');
    expect(JSON.parse(stdout).flushed).toBe(2);
    expect(await addressOf('a.moved.test')).toBe('192.0.2.2');
  });

  it.each([
    [['flush', 'web.shop.svc.cluster.local'], 1, 'cluster names are never cached'],
    [['flush'], 2, 'a NAME is needed'],
    [['flush', ''], 2, 'a NAME is needed'],
    [['purge'], 2, 'say "dump" or "flush NAME"'],
  ])('flushes nothing for %j', async (args, code, words) => {
    const { status, stdout, stderr } = await cached.run('cache', ...args);
    expect(stdout + stderr).toContain(words);
    expect(status).toBe(code);
  });
});

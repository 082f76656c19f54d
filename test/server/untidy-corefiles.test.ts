import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { draw } from '../generators/choices.ts';
import { type Files, untidyCorefiles } from '../generators/untidy-corefiles.ts';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { CURRENT_COREDNS, DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { NetworkNamespace } from '../lab/namespace.ts';
import { NAMESPACES } from '../lab/programs.ts';
import { describeWith } from '../lab/suite.ts';
import { range, waitFor } from '../lab/waiting.ts';
import { dataOf, rcodeOf } from '../support/dns-client.ts';
import { answering } from '../support/mock-upstream.ts';

const [FIRST_SEED = 1, LAST_SEED = 60] = process.env.TRUENAME_UNTIDY_SEEDS?.split('-').map(Number) ?? [];
const NAMES = ['www.a.test', 'www.b.test', 'www.c.test', 'www.example.org'];
const PATIENCE = { interval: 5 };

async function isolated() {
  const namespace = await NetworkNamespace.create({ resolvConf: 'nameserver 192.0.2.53\n' });
  await startUpstreamIn(namespace, '127.0.0.1', answering(), 5300);
  return namespace;
}

async function answersOf(server: DnsServer) {
  const answers = [];
  for (const name of NAMES) {
    const reply = await server.ask(name, 'A', { tcp: true }).catch(() => undefined);
    // Versions of CoreDNS differ in how a query fails that nothing answers.
    const outcome = reply
      ? [rcodeOf(reply).replace('REFUSED', 'SERVFAIL'), ...dataOf(reply.answer)]
      : ['no listener'];
    answers.push([name, ...outcome].join(' '));
  }
  return answers;
}

describeWith([...NAMESPACES, ...CURRENT_COREDNS], 'a Corefile that CoreDNS starts with', () => {
  let theirs: NetworkNamespace;
  let ours: DnsServer;

  beforeAll(async () => {
    theirs = await isolated();
    ours = await DnsServer.start('. {\n whoami\n}', { command: TRUENAME, namespace: await isolated() });
  });

  /** Undefined if it does not start. */
  async function askCoreDns(files: Files) {
    const server = await DnsServer.launch(files.Corefile, {
      command: CURRENT_COREDNS,
      namespace: theirs,
      files,
    });
    const { process } = server;
    await waitFor(
      'a start or an exit',
      () => !process.isRunning || /^CoreDNS-\d/m.test(process.output),
      PATIENCE,
    );
    const answers = process.isRunning ? await answersOf(server) : undefined;
    await process.stop();
    return answers;
  }

  /** One server reloads each Corefile, which is far quicker than a start. */
  async function askTruename(files: Files) {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(ours.directory, path)), { recursive: true });
      writeFileSync(join(ours.directory, path), text);
    }
    const mark = ours.process.output.length;
    const said = () => ours.process.output.slice(mark);
    ours.process.signal('SIGUSR1');
    await ours.process.waitFor(
      'end of the reload',
      () => /Reloading complete|\[ERROR\].*[Rr]e(?:load|start)/.test(said()),
      PATIENCE,
    );
    return said().includes('Reloading complete') ? answersOf(ours) : said();
  }

  it('starts here too, and gives the same answers', {
    timeout: 5000 * (LAST_SEED - FIRST_SEED + 10),
  }, async () => {
    let started = 0;
    for (const seed of range(LAST_SEED - FIRST_SEED + 1).map((index) => FIRST_SEED + index)) {
      const files = draw(untidyCorefiles, seed);
      const expected = await askCoreDns(files);
      if (!expected) continue;
      started++;
      expect
        .soft(await askTruename(files), `seed ${seed}:\n${files.Corefile}a.part:\n${files['a.part']}`)
        .toEqual(expected);
    }
    console.info(`CoreDNS started with ${started} of the Corefiles`);
    expect(started).toBeGreaterThan((LAST_SEED - FIRST_SEED) / 4);
  });
});

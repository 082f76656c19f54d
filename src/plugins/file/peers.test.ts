import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Child, run } from '../../../test/lab/child.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { type Answer, ask, dataOf, linesOf } from '../../../test/support/dns-client.ts';
import { EXAMPLE_ZONE } from '../../../test/support/example-zone.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { RECORD_SAMPLES } from '../../../test/support/record-samples.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { Flag, RecordType } from '../../wire/constants.ts';
import { formatRecord } from '../../wire/presentation/format.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';

const COREFILE = 'example.org {\n file db\n transfer {\n to *\n}\n}';

function scratch(files: Record<string, string>): string {
  const directory = mkdtempSync(join(tmpdir(), 'zone-peer-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  return directory;
}

const local = (port: number) => ({ host: '127.0.0.1', port });
const serialAt = async (port: number) =>
  dataOf(
    (await ask(local(port), 'example.org', 'SOA', { timeout: 500 }).catch(() => undefined))?.answer ?? [],
  )[0]?.split(' ')[2];

async function signedZone(): Promise<{ db: string; anchors: string }> {
  const cwd = scratch({ db: `$ORIGIN example.org.\n${EXAMPLE_ZONE}` });
  const key = (await run(['ldns-keygen', '-k', '-a', 'ECDSAP256SHA256', 'example.org'], { cwd })).trim();
  await run(['ldns-signzone', 'db', key], { cwd });
  const [flags, protocol, algorithm, material] = dataOf([
    parseRecord(readFileSync(join(cwd, `${key}.key`), 'utf8')),
  ])
    .join()
    .split(' ');
  writeFileSync(
    join(cwd, 'anchors'),
    `trust-anchors { example.org. static-key ${flags} ${protocol} ${algorithm} "${material}"; };`,
  );
  return { db: readFileSync(join(cwd, 'db.signed'), 'utf8'), anchors: join(cwd, 'anchors') };
}

describeWith(['dig'], "BIND's dig", () => {
  test('transfers every type and a large zone, and prints text that reads as the same records', async () => {
    const samples = RECORD_SAMPLES.filter((data) => !/^(SOA|NSEC3)/.test(data)).map(
      (data, at) => `r${at}.example.org. 60 IN ${data}`,
    );
    const db = `@ 60 SOA ns admin 1 1 1 1 1\n${samples.join('\n')}\n$GENERATE 1-5000 h$ A 192.0.2.1`;
    const { port } = await startServer(COREFILE, { files: { db } });
    const text = await run([
      'dig',
      '@127.0.0.1',
      '-p',
      `${port}`,
      '+noall',
      '+answer',
      'example.org',
      'AXFR',
    ]);
    const lines = text
      .trim()
      .split('\n')
      .map((line) => formatRecord(parseRecord(line)));
    expect(lines.filter((line) => line.startsWith('r'))).toEqual(samples);
    expect(new Set(lines).size).toBe(samples.length + 5001);
  });
});

describeWith(['ldns-keygen', 'ldns-signzone', 'delv'], 'a zone signed by ldns', () => {
  test("BIND's validator accepts answers, wildcards and denials, and rejects a forged record", async () => {
    const { db, anchors } = await signedZone();
    const { port } = await startServer(COREFILE, { files: { db: db.replace('192.0.2.53', '192.0.2.66') } });
    async function verdict(question: string): Promise<string> {
      const command = ['delv', '@127.0.0.1', '-p', `${port}`, '-a', anchors, '+root=example.org'];
      const { stdout, stderr } = await new Child([
        ...command,
        ...question.replace(' ', '.example.org ').split(' '),
      ]).exited;
      return stdout + stderr;
    }
    for (const question of [
      'mail A',
      'www AAAA',
      'a.b.apps A',
      'x.alias A',
      'x.old A',
      'secure DS',
      'dangling A',
    ]) {
      expect(await verdict(question), question).toMatch(/^; fully validated/);
    }
    for (const question of [
      'mail TXT',
      'nowhere A',
      'zz.zz A',
      '_tcp A',
      'a.apps TXT',
      'other.empty.apps A',
      'child DS',
    ]) {
      expect(await verdict(question), question).toContain('; negative response, fully validated');
    }
    expect(await verdict('ns A')).not.toContain('fully validated');
  });

  test('a referral carries the DS or the proof that there is none, and only with DO', async () => {
    const server = await startServer(COREFILE, { files: { db: (await signedZone()).db } });
    const types = async (name: string, dnssecOk: boolean) =>
      linesOf((await server.ask(`${name}.example.org`, 'A', { dnssecOk })).authority).map(
        (line) => line.split(' ')[3],
      );
    expect(await types('x.secure', true)).toEqual(['NS', 'DS', 'RRSIG']);
    expect(await types('x.child', true)).toEqual(['NS', 'NSEC', 'RRSIG']);
    expect(await types('x.secure', false)).toEqual(['NS']);
  });
});

describeWith(['knotd'], 'Knot DNS as a secondary', () => {
  test('loads the zone, and follows a change on NOTIFY', async () => {
    const secondary = await freePort();
    const corefile = `example.org {\n file db {\n reload 50ms\n}\n transfer {\n to 127.0.0.1:${secondary}\n}\n}`;
    const { port, writeFile } = await startServer(corefile, { files: { db: EXAMPLE_ZONE } });
    const cwd = scratch({});
    const configuration = [
      `server:\n  rundir: ${cwd}\n  listen: 127.0.0.1@${secondary}`,
      `database:\n  storage: ${cwd}`,
      `remote:\n  - id: primary\n    address: 127.0.0.1@${port}`,
      'acl:\n  - id: primary\n    address: 127.0.0.1\n    action: notify',
      `zone:\n  - domain: example.org\n    storage: ${cwd}\n    master: primary\n    acl: primary\n`,
    ];
    writeFileSync(join(cwd, 'knot.conf'), configuration.join('\n'));
    const knot = new Child(['knotd', '-c', 'knot.conf'], { cwd });
    await knot.waitFor('first transfer', async () => (await serialAt(secondary)) === '1');
    writeFile('db', `${EXAMPLE_ZONE.replace('hostmaster 1', 'hostmaster 2')}new A 192.0.2.99`);
    await knot.waitFor('second transfer', async () => (await serialAt(secondary)) === '2');
    expect(dataOf((await ask(local(secondary), 'new.example.org')).answer)).toEqual(['192.0.2.99']);
  });
});

describeWith(['coredns'], 'CoreDNS', () => {
  /** The manual lists the differences: the TTL of a denial's SOA, and the names and types left out below. */
  const comparable = ({ rcode, flags, answer, authority, additional }: Answer) => ({
    rcode,
    flags: flags & (Flag.AA | Flag.RA),
    sections: [
      answer,
      authority.map((record) => (record.type === RecordType.SOA ? { ...record, ttl: 0 } : record)),
      additional,
    ].map((records) => linesOf(records).sort()),
  });

  test('gives the same replies from a zone and a hosts file', async () => {
    const files = {
      db: EXAMPLE_ZONE,
      hosts: '192.0.2.1 One.test one.other\n2001:db8::1 one.test\n192.0.2.2 two.test',
    };
    const corefile =
      '. {\n bind 127.0.0.1\n hosts hosts test {\n 192.0.2.3 two.test\n}\n file db example.org\n}';
    const server = await startServer(corefile, { files });
    const port = await freePort();
    const coredns = new Child(['coredns', '-dns.port', `${port}`], {
      cwd: scratch({ ...files, Corefile: corefile }),
    });
    await coredns.waitFor('answer', () => serialAt(port));
    const inZone = [
      '',
      'mail.',
      'nowhere.',
      '_tcp.',
      '_ldap._tcp.',
      'a.apps.',
      'a.b.apps.',
      'own.apps.',
      'child.',
      'ns.child.',
      'secure.',
      'old.',
    ];
    const names = [...inZone.map((name) => `${name}example.org`), 'one.test', 'two.test', 'three.test'];
    const questions = [
      ...names.flatMap((name) =>
        ['A', 'AAAA', 'NS', 'SOA', 'MX', 'SRV', 'TXT', 'DS', 'CNAME'].map((type) => [name, type]),
      ),
      ...['www', 'x.alias', 'wild', 'x.old'].map((name) => [`${name}.example.org`, 'A']),
      ['1.2.0.192.in-addr.arpa', 'PTR'],
    ] as [string, string][];
    for (const [name, type] of questions) {
      expect
        .soft(comparable(await server.ask(name, type)), `${name} ${type}`)
        .toEqual(comparable(await ask(local(port), name, type)));
    }
  });
});

import { rmSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { dataOf, linesOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { Flag } from '../../wire/constants.ts';

const HOSTS = `# nodes
192.0.2.1 One.example one   # first
192.0.2.2 one.example
192.0.2.2 one.example
fe80::1%eth0 one.example
192.0.2.9 *.apps.example
2001:db8::9 own.apps.example
`;
const files = {
  hosts: HOSTS,
  db: '@ 60 SOA ns admin 1 1 1 1 60\n* 60 A 203.0.113.1\none.example. 60 TXT behind',
};
const corefile = (options = '', zones = '') => `. {\n hosts hosts ${zones} {\n${options}\n}\n file db\n}`;

test('serves both families, from the file and inline', async () => {
  const { ask, runtime } = await startServer(corefile('192.0.2.3 one.example\nttl 30'), { files });
  const reply = await ask('one.example');
  expect(linesOf(reply.answer)).toEqual([1, 2, 3].map((last) => `one.example. 30 IN A 192.0.2.${last}`));
  expect(reply.flags & Flag.AA).toBeTruthy();
  expect(dataOf((await ask('one.example', 'AAAA')).answer)).toEqual(['fe80::1']);
  expect(dataOf((await ask('1.2.0.192.in-addr.arpa', 'PTR')).answer)).toEqual(['one.', 'one.example.']);
  expect(await ask('one.example', 'TXT')).toMatchObject({ rcode: 0, answer: [], authority: [] });
  expect(runtime.metric('coredns_hosts_entries')).toBe(13);
  expect(runtime.metric('coredns_hosts_reload_timestamp_seconds')).toBeGreaterThan(1e9);
});

test('a wildcard stands for one label, and yields to a listed address of its family', async () => {
  const { ask } = await startServer(corefile(), { files });
  expect(linesOf((await ask('a.apps.example')).answer)).toEqual(['a.apps.example. 3600 IN A 192.0.2.9']);
  expect(dataOf((await ask('own.apps.example')).answer)).toEqual(['192.0.2.9']);
  const own = await startServer(corefile('192.0.2.8 a.apps.example'), { files });
  expect(dataOf((await own.ask('a.apps.example')).answer)).toEqual(['192.0.2.8']);
  for (const name of ['b.a.apps.example', 'apps.example']) expect(rcodeOf(await ask(name))).toBe('SERVFAIL');
});

test.each([
  ['', '', 'other.test', 'A', 'SERVFAIL', 0],
  ['fallthrough', '', 'other.test', 'A', 'NOERROR', 1],
  ['fallthrough example', '', 'other.test', 'A', 'SERVFAIL', 0],
  ['', 'example', 'other.test', 'A', 'NOERROR', 1],
  ['fallthrough', '', 'one.example', 'TXT', 'NOERROR', 0],
  ['fallthrough\nfallthrough_unsupported', '', 'one.example', 'TXT', 'NOERROR', 1],
  ['', 'example', '1.2.0.192.in-addr.arpa', 'PTR', 'NOERROR', 1],
  ['', '', '7.2.0.192.in-addr.arpa', 'PTR', 'NOERROR', 0],
  ['no_reverse', '', '1.2.0.192.in-addr.arpa', 'PTR', 'NOERROR', 0],
])('with %j in zones %j, %s %s is %s with %d records', async (options, zones, name, type, rcode, count) => {
  const reply = await (await startServer(corefile(options, zones), { files })).ask(name, type);
  expect([rcodeOf(reply), reply.answer.length]).toEqual([rcode, count]);
});

test('a changed file replaces stored answers, also those that fell through; a lost file changes nothing', async () => {
  const clock = new ManualClock();
  const { ask, writeFile, directory, runtime } = await startServer(
    corefile('fallthrough\n192.0.2.8 inline'),
    { files, clock },
  );
  const addresses = async (name: string) => dataOf((await ask(name)).answer);
  for (const name of ['one', 'two', 'one', 'two']) await ask(name);
  writeFile('hosts', '192.0.2.7 two');
  await clock.advance(5000);
  expect(await Promise.all(['one', 'two', 'inline'].map(addresses))).toEqual([
    ['203.0.113.1'],
    ['192.0.2.7'],
    ['192.0.2.8'],
  ]);
  rmSync(`${directory}/hosts`);
  await clock.advance(5000);
  expect(await addresses('two')).toEqual(['192.0.2.7']);
  expect(runtime.logLines.join()).toContain('no such file; the entries read before are still served');
});

test('a file that appears later is read, unless reload is 0', async () => {
  for (const [reload, count] of [
    ['1s', 1],
    ['0', 0],
  ]) {
    const clock = new ManualClock();
    const { ask, writeFile } = await startServer(`. {\n hosts late {\n reload ${reload}\n}\n}`, { clock });
    writeFile('late', '192.0.2.7 two');
    await clock.advance(60_000);
    expect((await ask('two')).answer.length).toBe(count);
  }
});

test.each([
  ['CRLF and a BOM', `\ufeff192.0.2.1 a\r\n\r\n192.0.2.2 b\r\n`],
  ['tabs and no final newline', '\t192.0.2.1\ta\t\n\n192.0.2.2\t\tb'],
  ['UTF-16', Buffer.from('\ufeff192.0.2.1 a\r\n192.0.2.2 b', 'utf16le')],
])('reads a file with %s', async (_, hosts) => {
  const { ask } = await startServer('. {\n hosts hosts\n}', { files: { hosts } });
  expect(dataOf([...(await ask('a')).answer, ...(await ask('b')).answer])).toEqual([
    '192.0.2.1',
    '192.0.2.2',
  ]);
});

test('check names what is skipped, and the missing fallthrough', async () => {
  const hosts = '192.0.2.1 good\n192.0.2.300 bad\n192.0.2.2 a..b';
  const { errors, warnings } = await checkCorefile(corefile('10.0.0.256 x\n10.0.0.1 y..z'), {
    files: { ...files, hosts },
  });
  expect(errors).toEqual([]);
  for (const part of [
    'hosts:2: "192.0.2.300"',
    'hosts:3: "a..b"',
    '"10.0.0.256" is skipped',
    '"y..z"',
    'never reaches "file"',
  ]) {
    expect(warnings.join('\n')).toContain(part);
  }
  expect((await checkCorefile(corefile('ttl 0\nbogus'), { files })).errors.join()).toContain(
    'from 1 to 65535',
  );
});

test('a file past the size limit is not read', async () => {
  const { warnings } = await checkCorefile('. {\n hosts big\n}', {
    files: { big: Buffer.alloc(17 << 20, 10) },
  });
  expect(warnings.join()).toContain('the limit is 16777216');
});

test('a file with too many entries is not used', async () => {
  const big = `0.0.0.0 ${Array.from({ length: 500_001 }, (_, at) => `h${at}`).join(' ')}`;
  const { warnings } = await checkCorefile('. {\n hosts big\n}', { files: { big } });
  expect(warnings.join()).toContain('more than 500000 entries');
});

test('fuzzing: junk before a good line never hides it', async () => {
  const clock = new ManualClock();
  const { ask, writeFile } = await startServer('. {\n hosts hosts\n}', { clock });
  const piece = fc.constantFrom('192.0.2.1 ', '::', '*.', ...' \t\r\n#%.\\1aé\0');
  for (const [index, junk] of fc
    .sample(fc.string({ unit: piece, maxLength: 60, size: 'max' }), { seed: 5, numRuns: 100 })
    .entries()) {
    writeFile('hosts', `${junk}\n192.0.2.7 good${index}`);
    await clock.advance(5000);
    await expect.poll(async () => dataOf((await ask(`good${index}`)).answer)).toEqual(['192.0.2.7']);
  }
});

test('answers the same with the table on and off while the file changes', async () => {
  let version = 0;
  const hits = await expectSameWithTableOnAndOff(corefile('fallthrough example'), {
    files,
    names: ['one.example', 'new.example', 'x.apps.example', 'other.test', '1.2.0.192.in-addr.arpa'],
    types: ['A', 'PTR'],
    async between(servers, random, clock) {
      if (random.below(25) > 0) return;
      const hosts = `${++version % 2 ? `192.0.2.1 new.example` : HOSTS}\n${'#'.repeat(version)}`;
      for (const server of servers) server.writeFile('hosts', hosts);
      await clock.advance(5000);
    },
  });
  expect(hits).toBeGreaterThan(0);
});

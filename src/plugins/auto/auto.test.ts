import { renameSync, rmSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';

const zone = (serial: number) =>
  `@ 60 SOA ns admin ${serial} 1 1 1 30\n@ A 192.0.2.${serial}\n;${'.'.repeat(serial)}`;
const corefile = (directory = 'zones', zones = '') =>
  `. {\n auto ${zones} {\n directory ${directory}\n}\n whoami\n}`;

async function start(text: string, files: Record<string, string>) {
  const clock = new ManualClock();
  const server = await startServer(text, { files, clock });
  const addressOf = async (name: string) => dataOf((await server.ask(name)).answer).join();
  return { ...server, clock, addressOf };
}

test('zones come, change and go with their files', async () => {
  const { addressOf, writeFile, directory, clock } = await start(corefile(), {
    'zones/db.a.test': zone(1),
    'zones/deep/db.b.test': zone(2),
  });
  const all = () => Promise.all(['a.test', 'b.test', 'c.test'].map(addressOf));
  expect(await all()).toEqual(['192.0.2.1', '192.0.2.2', '']);
  writeFile('zones/db.a.test', zone(3));
  rmSync(`${directory}/zones/deep`, { recursive: true });
  writeFile('zones/db.c.test', zone(4));
  await clock.advance(60_000);
  expect(await all()).toEqual(['192.0.2.3', '', '192.0.2.4']);
});

test('a bad file spoils no other zone, and is served once corrected', async () => {
  const { addressOf, writeFile, clock, runtime } = await start(corefile(), {
    'zones/db.a.test': 'a 60 A junk\n',
    'zones/db.b.test': zone(2),
  });
  expect([await addressOf('a.test'), await addressOf('b.test')]).toEqual(['', '192.0.2.2']);
  expect(runtime.logLines.join()).toContain('db.a.test:1:');
  writeFile('zones/db.a.test', zone(1));
  await clock.advance(60_000);
  expect(await addressOf('a.test')).toBe('192.0.2.1');
});

test('follows a ConfigMap, and keeps its zones while the directory is away', async () => {
  const { addressOf, directory, clock, runtime } = await start(corefile(), {
    'zones/..1/db.a.test': zone(1),
    'zones/..2/db.a.test': zone(2),
  });
  symlinkSync('..data/db.a.test', `${directory}/zones/db.a.test`);
  for (const version of [1, 2]) {
    symlinkSync(`..${version}`, `${directory}/zones/..next`);
    renameSync(`${directory}/zones/..next`, `${directory}/zones/..data`);
    await clock.advance(60_000);
    expect(await addressOf('a.test')).toBe(`192.0.2.${version}`);
  }
  renameSync(`${directory}/zones`, `${directory}/away`);
  await clock.advance(180_000);
  expect(await addressOf('a.test')).toBe('192.0.2.2');
  expect(runtime.logLines.filter((line) => line.includes('cannot list'))).toHaveLength(1);
});

test('an expression names the zones, and only those under ZONES are served', async () => {
  const files = { 'zones/test-a.zone': zone(1), 'zones/other-a.zone': zone(2), 'zones/db.b.test': zone(3) };
  const { addressOf, ask } = await start(corefile('zones ^(\\w+)-(\\w+)\\.zone$ {2}.{1}', 'test'), files);
  expect(await Promise.all(['a.test', 'a.other', 'b.test'].map(addressOf))).toEqual(['192.0.2.1', '', '']);
  expect(rcodeOf(await ask('x.a.test'))).toBe('NXDOMAIN');
});

test.each([
  [corefile('zones db'), 'the template is missing'],
  [corefile('zones db {1}'), 'has no group'],
  [corefile('zones (db {1}'), 'malformed'],
])('%j is refused', async (text, reason) => {
  expect((await checkCorefile(text)).errors.join()).toContain(reason);
});

test.each([
  ['. {\n auto\n}', 'it has no directory'],
  [corefile('zones (db) {2}'), 'has no group {2}'],
])('%j starts with a warning', async (text, reason) => {
  const { errors, warnings } = await checkCorefile(text);
  expect([errors, warnings.join()]).toEqual([[], expect.stringContaining(reason)]);
});

test('answers the same with the table on and off while zones come and go', async () => {
  let serial = 1;
  const hits = await expectSameWithTableOnAndOff(
    '. {\n file root {\n fallthrough\n}\n auto {\n directory zones\n}\n}',
    {
      files: { root: zone(1), 'zones/db.test': zone(1) },
      names: ['test', 'a.test', 'x.a.test'],
      async between(servers, random, clock) {
        if (random.below(20) > 0) return;
        serial++;
        for (const { writeFile, directory } of servers) {
          if (serial % 2 === 0) writeFile('zones/db.a.test', zone(serial));
          else rmSync(`${directory}/zones/db.a.test`);
        }
        await clock.advance(60_000);
      },
    },
  );
  expect(hits).toBeGreaterThan(0);
});

import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Answer, dataOf, linesOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { EXAMPLE_ZONE } from '../../../test/support/example-zone.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer, type TestServer } from '../../../test/support/test-server.ts';
import { Flag } from '../../wire/constants.ts';

const files = { db: EXAMPLE_ZONE };
const zone = (serial: number, records: string) => `$TTL 60\n@ SOA ns admin ${serial} 1 1 1 30\n${records}\n`;
const corefile = (options = '') => `example.org {\n file db {\n${options}\n}\n}`;

/** `RCODE answer | authority | additional`, without TTLs or the zone's name. */
function summary(reply: Answer): string {
  const short = (line: string) =>
    line
      .replace(/ \d+ IN/, '')
      .replaceAll('.example.org.', '')
      .replace(/^example\.org\./, '@')
      .replace(/ SOA .*/, ' SOA');
  const sections = [reply.answer, reply.authority, reply.additional].map((records) =>
    linesOf(records).map(short).join(', '),
  );
  return `${rcodeOf(reply)} ${sections.join(' | ')}`.replace(/ +/g, ' ').replace(/[ |]+$/, '');
}

describe('lookups', () => {
  let server: TestServer;
  beforeAll(async () => {
    server = await startServer(corefile(), { files, keepOpen: true });
  });
  afterAll(() => server.close());

  test.each([
    ['mail', 'A', 'NOERROR mail A 192.0.2.25 | @ NS ns'],
    ['', 'NS', 'NOERROR @ NS ns | | ns A 192.0.2.53'],
    ['', 'MX', 'NOERROR @ MX 10 mail | @ NS ns | mail A 192.0.2.25, mail AAAA 2001:db8::25'],
    ['mail', 'TXT', 'NOERROR | @ SOA'],
    ['mail', 'ANY', 'NOERROR mail A 192.0.2.25 | @ NS ns'],
    ['nowhere', 'A', 'NXDOMAIN | @ SOA'],
    ['_tcp', 'A', 'NOERROR | @ SOA'],
    ['www', 'A', 'NOERROR www CNAME web, web CNAME mail, mail A 192.0.2.25 | @ NS ns'],
    ['www', 'CNAME', 'NOERROR www CNAME web | @ NS ns'],
    ['web', 'TXT', 'NOERROR web CNAME mail | @ SOA'],
    ['away', 'A', 'NOERROR away CNAME host.example.net. | @ NS ns'],
    ['dangling', 'A', 'NXDOMAIN dangling CNAME nowhere | @ SOA'],
    ['round', 'A', 'SERVFAIL'],
    ['a.b.apps', 'A', 'NOERROR a.b.apps A 192.0.2.80 | @ NS ns'],
    ['a.apps', 'TXT', 'NOERROR | @ SOA'],
    ['own.apps', 'A', 'NOERROR | @ SOA'],
    ['empty.apps', 'A', 'NOERROR empty.apps A 192.0.2.80 | @ NS ns'],
    ['other.empty.apps', 'A', 'NXDOMAIN | @ SOA'],
    ['below.*.apps', 'A', 'NXDOMAIN | @ SOA'],
    ['x.alias', 'A', 'NOERROR x.alias CNAME mail, mail A 192.0.2.25 | @ NS ns'],
    ['wild', 'A', 'NOERROR wild CNAME any.apps, any.apps A 192.0.2.80 | @ NS ns'],
    ['x.old', 'A', 'NOERROR old DNAME apps, x.old CNAME x.apps, x.apps A 192.0.2.80 | @ NS ns'],
    ['old', 'A', 'NOERROR | @ SOA'],
    ['ns.child', 'A', 'NOERROR | child NS ns.child | ns.child A 192.0.2.54'],
    ['child', 'DS', 'NOERROR | @ SOA'],
    ['secure', 'DS', 'NOERROR secure DS 60485 5 1 00112233445566778899AABBCCDDEEFF00112233 | @ NS ns'],
    ['', 'AXFR', 'REFUSED'],
  ])('%j %s: %s', async (name, type, expected) => {
    expect(summary(await server.ask(`${name}${name && '.'}example.org`, type))).toBe(expected);
  });

  test('only a referral lacks AA, and a denial lasts no longer than the SOA minimum', async () => {
    const denial = await server.ask('nowhere.example.org');
    expect([denial.flags & Flag.AA, denial.authority[0]?.ttl]).toEqual([Flag.AA, 60]);
    expect((await server.ask('child.example.org')).flags & Flag.AA).toBe(0);
  });

  test('a DNAME that makes the name too long gives YXDOMAIN', async () => {
    const name = `${`${'a'.repeat(63)}.`.repeat(3)}${'b'.repeat(45)}.old.example.org`;
    expect(summary(await server.ask(name))).toBe('YXDOMAIN old DNAME apps');
  });
});

test('an alias is followed through the whole server, and a loop across zones ends', async () => {
  const net = zone(1, 'host A 203.0.113.1\nback CNAME forth.example.org.');
  const { ask } = await startServer(`${corefile()}\nexample.net {\n file net\n}`, {
    files: { db: `${EXAMPLE_ZONE}forth CNAME back.example.net.`, net },
  });
  expect(dataOf((await ask('away.example.org')).answer)).toEqual(['203.0.113.1', 'host.example.net.']);
  expect(summary(await ask('away.example.org', 'TXT'))).toBe(
    'NOERROR away CNAME host.example.net. | example.net. SOA',
  );
  expect(rcodeOf(await ask('forth.example.org'))).toBe('SERVFAIL');
});

test('of a parent and its child, the child answers all but DS', async () => {
  const { ask } = await startServer('. {\n file db example.org\n file child secure.example.org\n}', {
    files: { ...files, child: zone(1, '@ A 203.0.113.1') },
  });
  expect(dataOf((await ask('secure.example.org')).answer)).toEqual(['203.0.113.1']);
  expect(dataOf((await ask('secure.example.org', 'DS')).answer)[0]).toMatch(/^60485/);
});

test.each([
  ['@ CNAME www\nwww A 192.0.2.1', '', 'SOA', 'NOERROR @ SOA'],
  ['@ CNAME www\n@ NS ns\nwww A 192.0.2.1', '', 'NS', 'NOERROR @ NS ns'],
  ['@ NS ns\n@ TXT x\nwww CNAME @', 'www.', 'NS', 'NOERROR www CNAME example.org., @ NS ns | @ NS ns'],
  ['www HTTPS 1 edge\nedge A 192.0.2.1', 'www.', 'HTTPS', 'NOERROR www HTTPS 1 edge | | edge A 192.0.2.1'],
  [
    'www CNAME lb.other.\nlb.other. A 192.0.2.1',
    'www.',
    'A',
    'NOERROR www CNAME lb.other., lb.other. A 192.0.2.1',
  ],
  [
    'www CNAME a.sub\nsub NS ns.sub\nns.sub A 192.0.2.1',
    'www.',
    'A',
    'NOERROR www CNAME a.sub | sub NS ns.sub | ns.sub A 192.0.2.1',
  ],
])('%j answers %j %s', async (records, host, type, expected) => {
  const { ask } = await startServer(corefile(), { files: { db: zone(1, records) } });
  expect(summary(await ask(`${host}example.org`, type))).toBe(expected);
});

test("an alias's target that only a wildcard covers is left to the whole server", async () => {
  const text =
    'example.org {\n hosts /dev/null {\n 192.0.2.7 any.apps.example.org\n fallthrough\n}\n file db\n}';
  const { ask } = await startServer(text, { files });
  expect(dataOf((await ask('wild.example.org')).answer)).toEqual(['192.0.2.7', 'any.apps.example.org.']);
});

test('a label names the wildcard that answered', async () => {
  const { ask, runtime } = await startServer(
    '. {\n metadata\n log . {/zone/wildcard}\n file db example.org\n}',
    { files },
  );
  await ask('a.apps.example.org');
  await expect.poll(() => runtime.logLines.join()).toContain('*.apps.example.org.');
});

test('as the last directive it refuses other zones, and it answers any class', async () => {
  const { ask } = await startServer('. {\n chaos\n cache\n file db example.org\n}', { files });
  expect(rcodeOf(await ask('example.net'))).toBe('REFUSED');
  expect(dataOf((await ask('mail.example.org', 'A', { class: 'ANY' })).answer)).toEqual(['192.0.2.25']);
});

test('fallthrough passes on an apex and a parent without records, in every file of the block', async () => {
  const text = '. {\n file db example.org\n file db example.net {\n fallthrough\n}\n whoami\n}';
  const { ask } = await startServer(text, { files: { db: zone(1, '@ NS ns\na.b A 192.0.2.1') } });
  for (const name of ['example.org', 'b.example.org', 'example.net'])
    expect((await ask(name, 'MX')).additional, name).toHaveLength(2);
  expect(summary(await ask('example.org', 'NS'))).toBe('NOERROR @ NS ns');
});

test('fallthrough keeps names that have records, and other zones', async () => {
  const { ask } = await startServer('example.org {\n file db {\n fallthrough a.example.org\n}\n whoami\n}', {
    files,
  });
  expect((await ask('x.a.example.org')).additional).toHaveLength(2);
  expect(summary(await ask('b.example.org'))).toBe('NXDOMAIN | @ SOA');
  expect(summary(await ask('mail.example.org', 'TXT'))).toBe('NOERROR | @ SOA');
});

describe('reloading', () => {
  async function start(options: string, db?: string) {
    const clock = new ManualClock();
    const server = await startServer(corefile(options), {
      clock,
      files: db ? { db, more: 'a A 192.0.2.1' } : {},
    });
    const change = async (path: string, text: string) => {
      await server.ask('a.example.org');
      server.writeFile(path, text);
      await clock.advance(60_000);
      return dataOf((await server.ask('a.example.org')).answer);
    };
    return { ...server, change };
  }

  test('needs another serial, and a bad file keeps the old zone', async () => {
    const { change, runtime } = await start('', zone(1, ''));
    expect(await change('db', zone(2, 'a A 192.0.2.2'))).toEqual(['192.0.2.2']);
    expect(await change('db', zone(2, 'a A 192.0.2.33'))).toEqual(['192.0.2.2']);
    expect(runtime.logLines.at(-1)).toContain('still has serial 2');
    expect(await change('db', zone(3, 'a A broken'))).toEqual(['192.0.2.2']);
    expect(runtime.logLines.at(-1)).toMatch(
      /db:3: "broken" is not an IPv4 address; zone "example.org." stays at serial 2/,
    );
    expect(runtime.metric('truename_zone_load_failures_total', { zone: 'example.org.' })).toBe(1);
    expect(await change('db', zone(3, 'a A 192.0.2.4'))).toEqual(['192.0.2.4']);
  });

  test('reload_by_mtime follows included files too', async () => {
    const { change } = await start('reload_by_mtime', zone(1, '$INCLUDE more'));
    expect(await change('more', 'a A 192.0.2.22')).toEqual(['192.0.2.22']);
  });

  test('reload 0 never looks again', async () => {
    const { change } = await start('reload 0', zone(1, ''));
    expect(await change('db', zone(2, 'a A 192.0.2.2'))).toEqual([]);
  });

  test('a missing file gives SERVFAIL until it appears', async () => {
    const { change, ask } = await start('');
    expect(rcodeOf(await ask('a.example.org'))).toBe('SERVFAIL');
    expect(await change('db', zone(1, 'a A 192.0.2.2'))).toEqual(['192.0.2.2']);
  });

  test('a large zone is swapped in whole, and queries are answered meanwhile', async () => {
    const { change, ask } = await start('', zone(1, 'a A 192.0.2.1'));
    expect(await change('db', zone(2, 'a A 192.0.2.2\n$GENERATE 1-50000 h$ A 192.0.2.3'))).toEqual([
      '192.0.2.1',
    ]);
    await expect.poll(async () => dataOf((await ask('a.example.org')).answer)).toEqual(['192.0.2.2']);
    expect((await ask('h50000.example.org')).answer).toHaveLength(1);
  });
});

test.each([
  ['CRLF and a BOM', `\ufeff${EXAMPLE_ZONE.replaceAll('\n', '\r\n')}`],
  [
    'tabs, blank lines and no final newline',
    EXAMPLE_ZONE.replaceAll(' ', '\t').replaceAll('\n', '\n \n').trimEnd(),
  ],
])('reads a file with %s', async (_, db) => {
  const { ask } = await startServer(corefile(), { files: { db } });
  expect(summary(await ask('web.example.org', 'AAAA'))).toBe(
    'NOERROR web CNAME mail, mail AAAA 2001:db8::25 | @ NS ns',
  );
  expect((await ask('secure.example.org', 'DS')).answer).toHaveLength(1);
});

test.each([
  ['errors', '', 'a A 192.0.2.1', 'db has no SOA record'],
  ['errors', '', zone(1, 'a A\nb NS ns'), 'Corefile:2: file: db:3: the line ends'],
  ['errors', '', zone(1, '@ NSEC3PARAM 1 0 0 -'), 'must be signed with NSEC'],
  ['errors', '', zone(1, '$GENERATE 0-10000 a TXT $'), '10000 records at one name'],
  ['errors', 'reload 0', undefined, 'cannot read db'],
  ['warnings', '', zone(1, 'a.example.net. A 192.0.2.1'), 'db:3: a.example.net. is outside the zone'],
  ['warnings', '', zone(1, 'a CNAME b\na TXT c'), 'hides its other records'],
  ['warnings', '', `$ORIGIN example.net.\n${zone(1, '')}`, 'the SOA record is for example.net.'],
  ['warnings', 'no_reload', zone(1, ''), 'write "reload 0"'],
  ['warnings', 'upstream 192.0.2.1', zone(1, ''), '"upstream" has no effect'],
] as const)('check gives %s for %j with %j', async (kind, options, db, expected) => {
  const findings = await checkCorefile(corefile(options), { files: db ? { db } : {} });
  expect(findings[kind].join()).toContain(expected);
  expect(findings.errors).toHaveLength(kind === 'errors' ? 1 : 0);
});

test('answers the same with the table on and off while a zone changes', async () => {
  let serial = 1;
  const hits = await expectSameWithTableOnAndOff(`${corefile()}\nexample.net {\n file net\n}`, {
    files: { ...files, net: zone(1, '') },
    names: ['www', 'away', 'round', 'x.old', 'child', 'nowhere'].map((name) => `${name}.example.org`),
    async between(servers, random, clock) {
      if (random.below(25) > 0) return;
      const net = zone(++serial, `host A 192.0.2.${serial} ;${'.'.repeat(serial)}`);
      for (const server of servers) server.writeFile('net', net);
      await clock.advance(60_000);
    },
  });
  expect(hits).toBeGreaterThan(0);
});

import { beforeAll, expect, it } from 'vitest';
import { CURRENT_COREDNS, DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { releaseLater } from '../lab/resources.ts';
import { describeWith } from '../lab/suite.ts';
import { gistOf } from '../support/fed-cluster.ts';
import { answering, denying, MockUpstream } from '../support/mock-upstream.ts';

const UPSTREAM = '192.0.2.9';
const FILES = {
  hosts: '192.0.2.1 www.a.test\n',
  search: 'search one.test two.test\n',
  'sub/search': 'search x.test\n',
};

/** A block's lines, a question, and its answer. A semicolon ends a line. */
const BLOCKS = [
  ['hosts hosts { fallthrough };FORWARD', 'other.test', 'SERVFAIL'],
  ['hosts hosts { fallthrough test };FORWARD', 'other.test', UPSTREAM],
  ['hosts hosts {;192.0.2.2 b.test;fallthrough };FORWARD', 'b.test', '192.0.2.2'],
  ['acl;{;block;};FORWARD', 'other.test', UPSTREAM],
  ['acl {;block;};FORWARD', 'other.test', 'REFUSED'],
  ['root sub;autopath search;FORWARD', 'www.one.test', `${UPSTREAM}, www.two.test.`],
  [
    'template IN TXT {;match ^(?P<x>a)[.](?P<x>b);answer "{{ .Name }} 5 TXT {{ .Group.x }}";}',
    'a.b TXT',
    '"b"',
  ],
  [
    'template IN TXT {;answer "{{ .Name }} 5 TXT {{ len .Message.Extra }}-{{ len .Message.Ns }}-{{ .Message.IsEdns0.UDPSize }}";}',
    'a.b TXT',
    '"1-0-1232"',
  ],
];

/** The packaged CoreDNS is too old for these. */
const NEWER_BLOCKS = [
  ['dnstap tcp://127.0.0.1;FORWARD', 'other.test', UPSTREAM],
  ['dnstap /nonexistent/tap {;skipverify yes;tls none;};FORWARD', 'other.test', UPSTREAM],
  ['auto', 'other.test', 'REFUSED'],
  ['dns64;{;allow_ipv4;};FORWARD', 'other.test AAAA', 'NODATA'],
];

const NOON = "date('2024-02-29T12:30:45.5+01:00')";
const EXPRESSIONS = [
  [true, "now() > date('2020-01-01') && now().Year() >= 2020 && now().Hour() in 0..23"],
  [true, "now() - duration('1h') < now() && now().Sub(date('2020-01-01')).Hours() > 1"],
  [
    true,
    `${NOON}.In(timezone('America/New_York')).Format('Mon Jan _2 3:04PM 06 Z07:00') == 'Thu Feb 29 6:30AM 24 -05:00'`,
  ],
  [true, `${NOON}.UTC().String() == '2024-02-29 11:30:45.5 +0000 UTC' && ${NOON}.YearDay() == 60`],
  [true, `${NOON}.AddDate(1, 0, 0).Format('2006-01-02') == '2025-03-01'`],
  [
    true,
    `${NOON}.Truncate(duration('1h')).Unix() == 1709204400 && ${NOON}.Round(duration('1s')).Second() == 46`,
  ],
  [
    true,
    `int(${NOON}.Weekday()) == 4 && string(${NOON}.Month()) == 'February' && ${NOON}.Weekday().String() == 'Thursday'`,
  ],
  [true, "date('14.08.2023 02:00', '02.01.2006 15:04', 'Europe/Zurich') == date('2023-08-14')"],
  [true, "date('2023-08-14') + duration('36h') == date('15 Aug 23 12:00 UTC')"],
  [
    true,
    "string(2 * duration('1h30m0.5s') - duration('1ms')) == '3h0m0.999s' && string(duration('-1500us')) == '-1.5ms'",
  ],
  [
    true,
    "date('2023-08-15') - date('2023-08-14') == duration('24h') && date('09:00:00').Before(date('17:00:00'))",
  ],
  [false, "date('2023-02-30').Year() > 0"],
  [true, "false; $env.type() == 'A' && $env?.other == nil && 'name' in $env"],
];

describeWith(CURRENT_COREDNS, 'what is odd in a Corefile', () => {
  const isCurrent = process.env.TRUENAME_COREDNS !== undefined;
  let forward: string;

  beforeAll(async () => {
    const upstream = await MockUpstream.start((query) =>
      query.name.endsWith('one.test.') ? denying() : answering(UPSTREAM)(query),
    );
    releaseLater(() => upstream.close());
    forward = `forward . ${upstream.address}`;
  });

  async function answers(command, corefile: string, questions: string[]) {
    const server = await DnsServer.start(corefile, { command, files: FILES });
    const gists = {};
    for (const question of questions)
      gists[question] = gistOf(await server.ask(...(question.split(' ') as [string])));
    return gists;
  }

  it.each([...BLOCKS, ...NEWER_BLOCKS])(
    'means the same as to CoreDNS: %s',
    async (lines, question, expected) => {
      const corefile = `. {\nbind 127.0.0.1\n${lines.replaceAll(';', '\n').replace('FORWARD', forward)}\n}`;
      const hasPeer = isCurrent || BLOCKS.some(([each]) => each === lines);
      const commands = hasPeer ? [CURRENT_COREDNS, TRUENAME] : [TRUENAME];
      for (const found of await Promise.all(
        commands.map((command) => answers(command, corefile, [question])),
      ))
        expect(found).toEqual({ [question]: expected });
    },
  );

  it('works out dates, $env and sequences in a view as CoreDNS does', async () => {
    const blocks = EXPRESSIONS.map(
      ([, text], index) => `e${index} {\nbind 127.0.0.1\nview v {\nexpr ${text}\n}\n${forward}\n}\n`,
    );
    const expected = Object.fromEntries(
      EXPRESSIONS.map(([holds], index) => [`e${index}`, holds ? UPSTREAM : 'REFUSED']),
    );
    for (const command of isCurrent ? [CURRENT_COREDNS, TRUENAME] : [TRUENAME])
      expect(await answers(command, blocks.join(''), Object.keys(expected)), command[0]).toEqual(expected);
  });
});

import fc from 'fast-check';
import { oneOf } from './choices.ts';

/** The files of a directory, among them `Corefile`. */
export type Files = Readonly<Record<string, string>> & { readonly Corefile: string };

const zoneFile = (address: string): string =>
  `@ 60 SOA ns h 1 60 60 60 60\n@ 60 NS ns\nwww 60 A ${address}\n`;

const DATA_FILES: Readonly<Record<string, string>> = {
  hosts: '192.0.2.1 www.a.test\n',
  db: zoneFile('192.0.2.2'),
  'one/db.a.test': zoneFile('192.0.2.3'),
  'two/db.b.test': zoneFile('192.0.2.4'),
  weights: 'www.a.test\n192.0.2.1 5\n',
};

/** A semicolon stands for the end of a line. Whatever answers, answers with an address of its own. */
const DIRECTIVES: readonly string[] = [
  'root .',
  'metadata',
  'cancel 20s',
  'reload 100s 10s',
  'nsid one two',
  'bufsize 1232',
  'bind 127.0.0.1',
  'bind lo {;except ::1;}',
  'debug',
  'ready',
  'ready :8182',
  'health',
  'health 127.0.0.1:8080 {;lameduck 0s;}',
  'prometheus :9153',
  'errors',
  'errors {;consolidate 1m timeout;}',
  'log',
  'log a.test {;class error;}',
  'local',
  'dns64 {;prefix 64:1::/96;translate_all;}',
  'any',
  'chaos 1.0 nobody',
  'loadbalance',
  'loadbalance round_robin',
  'rewrite name www.b.test www.a.test',
  'rewrite stop {;name regex (.*)[.]b[.]test {1}.a.test;answer name (.*)[.]a[.]test {1}.b.test;}',
  'rewrite continue ttl www.a.test 15',
  'acl b.test {;allow type MX;block net 127.0.0.0/8;}',
  'cache 30',
  'cache {;success 2000 60;prefetch 5;}',
  'minimal',
  'template IN A b.test {;match ^www;answer "{{ .Name }} 60 IN A 192.0.2.5";fallthrough;}',
  'template ANY ANY c.test {;rcode NXDOMAIN;}',
  'hosts hosts {;192.0.2.6 www.b.test;ttl 60;no_reverse;fallthrough;}',
  'hosts hosts a.test {;reload 0s;}',
  'file db a.test',
  'file db b.test {;reload 1h;}',
  'auto {;directory one;}',
  'auto b.test {;directory two;reload 1h;}',
  'forward . 127.0.0.1:5300',
  'forward a.test 127.0.0.1:5300 {;max_fails 3;policy sequential;expire 5s;}',
  'whoami',
];

const STRAY_WORDS = [
  '{',
  '}',
  '{}',
  '"',
  '""',
  '#',
  ',',
  'on',
  '0',
  '5',
  '-1s',
  'a..b',
  'b.test',
  'fallthrough',
];

const block = (keys: string | fc.Arbitrary<string>): fc.Arbitrary<string[]> =>
  fc
    .tuple(oneOf(keys), fc.array(fc.constantFrom(...DIRECTIVES), { minLength: 1, maxLength: 4 }))
    .map(([heading, directives]) => [`${heading} {`, ...directives.flatMap((each) => each.split(';')), '}']);

/** A slip at a line, and within it at a word. */
type Slip = (lines: string[], at: number, column: number, word: string) => void;

function inLine(change: (words: string[], column: number, word: string) => void): Slip {
  return (lines, at, column, word) => {
    const words = (lines[at] ?? '').split(' ');
    change(words, column % words.length, word);
    lines[at] = words.join(' ');
  };
}

const SLIPS: readonly Slip[] = [
  (lines, at) => lines.splice(at, 1),
  (lines, at) => lines.splice(at, 0, lines[at] ?? ''),
  (lines, at) => lines.splice(at, 2, lines.slice(at, at + 2).join(' ')),
  (lines, at) => lines.splice(at, 2, ...lines.slice(at, at + 2).reverse()),
  (lines, at) => lines.splice(at, 0, '}'),
  (lines, at, _, word) => lines.splice(at, 0, word),
  (lines, _at, _column, word) => lines.push(word),
  (lines) => lines.pop(),
  inLine((words, _, word) => words.push(word)),
  inLine((words, column, word) => words.splice(column + 1, 0, word)),
  inLine((words, column, word) => words.splice(column + 1, 1, word)),
  inLine((words, column) => words.splice(column + 1, 1)),
  inLine((words) => words.splice(-2, 2, words.slice(-2).join(''))),
  inLine((words, column) => words.splice(column + 1, 0, '\n')),
];

const place = fc.nat(1000);

/** Sound Corefiles with up to two slips of the hand. Any run of their lines may stand in an imported file. */
export const untidyCorefiles: fc.Arbitrary<Files> = fc
  .record({
    blocks: fc.tuple(
      fc.option(block(oneOf('a.test:53', 'b.test, c.test', 'dns://test')), { freq: 2 }),
      block('.:53'),
    ),
    isReversed: fc.boolean(),
    slips: fc.array(fc.tuple(fc.constantFrom(...SLIPS), place, place, fc.constantFrom(...STRAY_WORDS)), {
      maxLength: 2,
    }),
    imported: fc.option(fc.tuple(place, fc.integer({ min: 1, max: 5 })), { freq: 2 }),
  })
  .map(({ blocks, isReversed, slips, imported }) => {
    const lines = (isReversed ? blocks.toReversed() : blocks).flatMap((each) => each ?? []);
    for (const [slip, at, column, word] of slips) slip(lines, at % Math.max(lines.length, 1), column, word);
    const moved = imported
      ? lines.splice(imported[0] % (lines.length + 1), imported[1], 'import *.part')
      : [];
    return { ...DATA_FILES, 'a.part': `${moved.join('\n')}\n`, Corefile: `${lines.join('\n')}\n` };
  });

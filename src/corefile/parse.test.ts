import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parseCorefile } from './parse.ts';

function directoryWith(files) {
  const directory = mkdtempSync(join(tmpdir(), 'truename-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), text);
  }
  return directory;
}

const outline = ({ name, args, options }) =>
  [name, ...args].join('|') + (options.length > 0 ? `{${options.map(outline).join(';')}}` : '');

function parse(text, { files = {}, environment = {}, directory = directoryWith(files) } = {}) {
  const corefile = parseCorefile(text, join(directory, 'Corefile'), { defaultPort: 53, environment });
  const relative = (message) => message.replaceAll(`${directory}/`, '');
  return {
    ...corefile,
    keys: corefile.blocks.map(({ keys }) =>
      keys.map(({ scheme, zone, port }) => `${scheme}://${zone}:${port}`),
    ),
    lines: corefile.blocks.map(({ directives }) => directives.map(outline).join(';')),
    errors: corefile.errors.map(({ message }) => relative(message)),
    warnings: corefile.warnings.map(relative),
  };
}

describe('words and braces', () => {
  test.each([
    ['. { whoami }', 'whoami'],
    ['. {\n health { lameduck 5s }\n ready\n}', 'health{lameduck|5s};ready'],
    ['.\n{\n cache 30\n {\n keepttl\n }\n}', 'cache|30{keepttl}'],
    ['.\nwhoami\ncache {\n keepttl\n}', 'whoami;cache{keepttl}'],
    ['. {\n a b#c d\n e # "f\n}', 'a|b;e'],
    ['. {\n a "b # c" "" "{" x"y"\n}', 'a|b # c||{|x"y"'],
    ['. {\n a "\\"b\\" \\. \\\\" c\n}', 'a|"b" \\. \\\\|c'],
    ['. {\n a "b\nc" d\n e\n}', 'a|b\nc|d;e'],
    ['. {\n log . {"a":"{name}"} {1}\n}', 'log|.|{"a":"{name}"}|{1}'],
    ['. {\n a import b\n}', 'a|import|b'],
    ['. {\n}', ''],
    ['.', ''],
  ])('%j', (text, lines) => {
    expect(parse(text)).toMatchObject({ errors: [], lines: [lines] });
  });

  test('a line knows its place and its directive', () => {
    const [block] = parse('# x\n. {\n a "1\n2"\n cache {\n\n  keepttl\n }\n}').blocks;
    expect(block.line).toBe(2);
    expect(block.directives[1].options[0]).toMatchObject({ line: 7, plugin: 'cache', name: 'keepttl' });
  });

  test('variables expand after splitting, once, and inside quotes', () => {
    const environment = { A: '1 2', B: '{$A}', BRACE: '}', PORT: '54' };
    const parsed = parse('.:{$PORT} {\n a {$A} "x{%A%}" {$B} {$BRACE} {$constructor} {{ $v }}\n}', {
      environment,
    });
    expect(parsed.keys).toEqual([['dns://.:54']]);
    expect(parsed.lines).toEqual(['a|1 2|x1 2|{$A}|}||{{|$v|}}']);
    expect(parsed.warnings).toEqual([
      'Corefile:2: the variable "constructor" is not set; set it, or it reads as empty',
    ]);
  });

  test('every error is reported, and the sound blocks are kept', () => {
    const parsed = parse('a.org {\n x\n}\nquic://b.org {\n}\nc.org {\n y "z\n}\n');
    expect(parsed.errors).toEqual([
      'Corefile:4: the key "quic://b.org" needs quic://, which is not supported; serve it over dns:// or tls://',
      expect.stringMatching(/^Corefile:7: this quote is never closed; /),
    ]);
    expect(parsed.keys).toEqual([['dns://a.org.:53'], ['dns://c.org.:53']]);
  });

  test.each([
    ['. {\n a\n}\n}', ['.'], ['a'], 'Corefile:4: this "}" closes nothing'],
    ['. {\n a\n}\n}\n b\n}', ['.', '}.'], ['a', 'b'], 'the directives after it serve no zone'],
    ['. {\n a\n }\n cache 30\n b\n}', ['.', 'cache. 30.'], ['a', 'b'], 'outside every server block'],
    ['. {\n a {\n b\n}', ['.'], ['a{b}'], 'closed only by the end of the file'],
    ['. {\n import open\n}', ['.'], ['a{b}'], 'closed only by the end of the file'],
    ['. {\n import closes\n}', ['.'], ['a'], 'Corefile:3: this "}" closes nothing'],
    ['a.org:53{\n a\n}\n. {\n b\n}', ['a.org:53{.', '.'], ['a', 'b'], 'white space around braces'],
    ['. {\n a\n}\n{\n b\n}', ['.'], ['a'], 'no key'],
    ['. {\n a\n {\n b\n }\n}', ['.'], ['a{b}'], 'CoreDNS would not take this "{"'],
  ])('%j is untidy, and has the zones %j', (text, zones, lines, warning) => {
    const parsed = parse(text, { files: { open: 'a {\n b', closes: 'a\n}' } });
    expect(parsed).toMatchObject({ errors: [], lines, warnings: [expect.stringContaining(warning)] });
    expect(parsed.blocks.map(({ keys }) => keys.map(({ zone }) => zone).join(' '))).toEqual(zones);
  });

  test.each(['. {\n a', '. {\n a {\n b', '(s) {\n a {\n}'])('%j is cut short', (text) => {
    expect(parse(text).errors[0]).toContain('is never closed');
  });
});

describe('keys', () => {
  test.each([
    ['Example.ORG', ['dns://example.org.:53']],
    ['dns://.:1053 tls://a.org tls://b.org:8853', ['dns://.:1053', 'tls://a.org.:853', 'tls://b.org.:8853']],
    ['a.org,\n b.org, c.org', ['dns://a.org.:53', 'dns://b.org.:53', 'dns://c.org.:53']],
    [':54', ['dns://.:54']],
    ['10.0.2.0/23:54', ['dns://2.0.10.in-addr.arpa.:54', 'dns://3.0.10.in-addr.arpa.:54']],
    ['fd00::/8 fd00::/16:54', ['dns://d.f.ip6.arpa.:53', 'dns://0.0.d.f.ip6.arpa.:54']],
    ['0/26.2.0.192.in-addr.arpa', ['dns://0/26.2.0.192.in-addr.arpa.:53']],
  ])('%j', (heading, keys) => {
    expect(parse(`${heading} {\n}`)).toMatchObject({ errors: [], warnings: [], keys: [keys] });
  });

  test.each([
    ['grpc://. {\n}', 'not supported'],
    ['https://. {\n}', 'not supported'],
    ['.:65536 {\n}', 'no valid port'],
    ['a.org: {\n}', 'no valid port'],
    ['a..org {\n}', 'no valid zone'],
    ['a.org, {\n}', 'no key follows'],
    ['a.org,', 'no key follows'],
    ['.:53{\n whoami', 'white space around braces'],
    ['. {\n{\n}\n}', 'belongs to nothing'],
  ])('refuses %j', (text, problem) => {
    expect(parse(text).errors).toEqual([expect.stringContaining(problem)]);
  });

  test.each([
    ['a.org,b.org', 'separate zones with spaces'],
    ['udp://a.org', 'use dns:// or tls://'],
    ['a.org:dns', 'give a number'],
    ['10.0.0.0/33', 'correct the CIDR prefix'],
    ['*.a.org', 'leave out'],
    ['10.0.0.10:53', 'read as a domain name'],
    ['""', 'no key'],
  ])('warns of %j', (heading, problem) => {
    expect(parse(`${heading} {\n}`).warnings).toEqual([expect.stringContaining(problem)]);
  });
});

describe('imports', () => {
  test('snippets go in at any depth, and may import others', () => {
    const text = '(a) {\n x\n}\n(b) {\n import a\n y {\n  import a\n }\n}\n(s) {\n b.org {\n import a\n }\n}';
    expect(parse(`${text}\n. {\n import b\n}\nimport s`)).toMatchObject({
      errors: [],
      lines: ['x;y{x}', 'x'],
    });
  });

  test('a path is relative to the file that names it, even inside a snippet', () => {
    const files = { 'd/main': '(s) {\n import inner\n}', 'd/inner': 'right', inner: 'wrong' };
    const parsed = parse('import d/main\n. {\n import s\n}', { files });
    expect(parsed.lines).toEqual(['right']);
    expect(parsed.blocks[0].directives[0].file).toMatch(/d\/inner$/);
  });

  test('a glob takes files in order, from a mounted ConfigMap too', () => {
    const directory = directoryWith({
      'c/..1/b.x': 'b',
      'c/..1/a.x': 'a',
      'e/1/f': 'e1',
      'e/2/f': 'e2',
      'e/3/g': '',
    });
    symlinkSync('..1', join(directory, 'c/..data'));
    for (const name of ['b.x', 'a.x']) symlinkSync(`..data/${name}`, join(directory, 'c', name));
    const parsed = parse(`. {\n import c/*\n import ${directory}/c/?.x\n import e/*/f\n}`, { directory });
    expect(parsed).toMatchObject({ errors: [], lines: ['a;b;a;b;e1;e2'] });
  });

  test('an empty glob only warns', () => {
    const parsed = parse('. {\n import no/*.x\n a\n}\nimport *.server');
    expect(parsed).toMatchObject({ errors: [], lines: ['a'] });
    expect(parsed.warnings[0]).toMatch(/^Corefile:2: import: no file matches "no\/\*\.x"/);
  });

  test.each([
    ['import gone', {}, 'Corefile:1: import: cannot read gone: no such file'],
    ['import d', { 'd/x': '' }, 'not a regular file'],
    ['import /dev/zero', {}, 'not a regular file'],
    ['import a b', {}, 'one argument'],
    ['import */*', {}, 'too wide'],
    ['import a', { a: 'import b', b: '\nimport a' }, 'b:2: import: the imports form a cycle, a -> b -> a'],
    ['import Corefile', {}, 'cycle'],
    ['(a) {\n import a\n}\n. {\n import a\n import a\n}', {}, 'cycle, (a) -> (a)'],
    ['(a) {\n}\n(a) {\n}', {}, 'defined twice'],
    ['. {\n import a\n}\n(a) {\n}', {}, 'a snippet defined further up'],
  ])('refuses %j', (text, files, problem) => {
    expect(parse(text, { files }).errors).toEqual([expect.stringContaining(problem)]);
  });
});

describe('limits', () => {
  const range = (count, make) => Array.from({ length: count }, (_, index) => make(index)).join('\n');
  const doubling = (first) =>
    `(s0) {\n${first}\n}\n${range(25, (n) => `(s${n + 1}) {\nimport s${n}\nimport s${n}\n}`)}\n. {\nimport s25\n}`;
  const deep = (inner) => `${'a {\n'.repeat(20)}${inner}\n${'}\n'.repeat(20)}`;

  test.each([
    ['larger than 4194304 bytes', '#'.repeat(5 << 20)],
    ['more than 200000 words', `. { ${'a '.repeat(200_000)} }`],
    ['braces nest more than 32 deep', 'a { '.repeat(50_000)],
    ['braces nest more than 32 deep', `(s) {\n${deep('')}}\n${deep('import s')}`],
    ['more than 5000 imports', doubling('')],
    ['more than 200000 words', doubling('a '.repeat(1000))],
    ['more than 8388608 characters', doubling('a'.repeat(100_000))],
    ['imports nest more than 32 deep', `${range(40, (n) => `(s${n}) { import s${n + 1} }`)}\nimport s0`],
    ['more than 20000 zones', `${'10.0.0.0/9 '.repeat(200)} { }`],
    ['more than 100 errors', 'a..b { }\n'.repeat(1000)],
  ])('%s', (problem, text) => {
    expect(parse(text).errors.at(-1)).toContain(problem);
  });

  test('a file that links back to its own directory cannot import for ever', () => {
    const directory = directoryWith({ a: 'import here/a' });
    symlinkSync('.', join(directory, 'here'));
    expect(parse('import a', { directory }).errors).toEqual([
      expect.stringContaining('nest more than 32 deep'),
    ]);
  });
});

describe('the hash', () => {
  const clean = '.:53 {\n  errors\n  template IN A {\n    answer "a\nb"\n  }\n  import more\n}\n';
  const more = 'cache 30\nloop\n';

  test.each([
    ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
    ['CR', (text) => text.replaceAll('\n', '\r')],
    ['a BOM', (text) => `\ufeff${text}`],
    ['tabs', (text) => text.replaceAll(' ', '\t')],
    ['no-break spaces', (text) => text.replaceAll(' ', '\u00a0')],
    ['blank lines and comments', (text) => `\n# a\n${text.replaceAll('{\n', '{ # b\n \n')}\n\n`],
    ['no final newline', (text) => text.trimEnd()],
  ])('is the same with %s', (_, save) => {
    const saved = parse(save(clean), { files: { more: save(more) } });
    expect(saved.errors).toEqual([]);
    expect(saved.hash).toBe(parse(clean, { files: { more } }).hash);
  });

  test('changes with a key, a word, an import or an error', () => {
    const texts = [clean, clean.replace('53', '54'), clean.replace('IN A', '"IN A"'), `${clean}a,`];
    const hashes = texts.map((text) => parse(text, { files: { more } }).hash);
    expect(new Set([...hashes, parse(clean, { files: { more: 'loop' } }).hash]).size).toBe(5);
  });
});

describe('fuzzing', () => {
  test('any text gives blocks or errors that name a place', () => {
    const directory = directoryWith({ a: 'x {\n import s\n}', b: 'import b\n"' });
    const piece = fc.oneof(
      {
        weight: 6,
        arbitrary: fc.constantFrom(' ', '\n', ' { ', ' } ', '\nimport ', '.', 'a', 'b', 's', '(s)'),
      },
      { weight: 2, arbitrary: fc.constantFrom(...'"\\#,:/*?[\r\0', '{$', '{%', '}', '::/7', 'tls://', '53') },
      fc.string({ unit: 'binary', maxLength: 3 }),
    );
    const property = fc.property(fc.array(piece, { maxLength: 40, size: 'max' }), (pieces) => {
      // Imports stay inside the test's own directory.
      const text = pieces
        .join('')
        .replace(/(?<!::)\//g, '')
        .replace(/\.\.+/g, '.');
      const { errors, blocks } = parse(text, { directory });
      for (const error of errors) expect(error).toMatch(/^\w+:\d+: .+; .+$/s);
      for (const block of blocks) expect(block.keys.length).toBeGreaterThan(0);
    });
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });

  test('any tree of quoted words reads back as it was written', () => {
    const word = fc.string({ unit: fc.constantFrom(...'ab #{}"\n\t,é'), maxLength: 6 });
    const { line } = fc.letrec((tie) => ({
      line: fc.record({
        name: word,
        args: fc.array(word, { maxLength: 3 }),
        options: fc.oneof({ maxDepth: 3 }, fc.constant([]), fc.array(tie('line'), { maxLength: 3 })),
      }),
    }));
    const write = ({ name, args, options }) =>
      [name, ...args].map((text) => `"${text.replaceAll('"', '\\"')}"`).join(' ') +
      (options.length > 0 ? ` {\n${options.map(write).join('')}}\n` : '\n');
    const directory = directoryWith({});
    const property = fc.property(fc.array(line, { maxLength: 4 }), (lines) => {
      const parsed = parse(`. {\n${lines.map(write).join('')}}`, { directory });
      expect(parsed.errors).toEqual([]);
      expect(parsed.blocks[0].directives).toMatchObject(lines);
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

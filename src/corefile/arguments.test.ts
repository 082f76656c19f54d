import { expect, test } from 'vitest';
import {
  allAsOne,
  expectArgs,
  firstArg,
  firstOne,
  lastOne,
  onlyArg,
  onlyOne,
  readChoice,
  readDuration,
  readEach,
  readFallthrough,
  readInteger,
  readListenAddress,
  readOptions,
  readZones,
  switchOn,
} from './arguments.ts';
import { warningInto } from './directive.ts';
import { parseCorefile } from './parse.ts';

const linesOf = (text) =>
  parseCorefile(`. {\n${text}\n}`, 'Corefile', { defaultPort: 53, environment: {} }).blocks[0].directives;
const lineOf = (text) => linesOf(text)[0];
const [ttl] = lineOf('cache {\n ttl 5\n}').options;

test('an error names the file, the line, the directive and a remedy', () => {
  expect(() => expectArgs(ttl, 2, 3, 'ttl A B')).toThrow(
    'Corefile:3: cache: "ttl" has too few arguments; write it as "ttl A B"',
  );
  expect(() => switchOn(ttl)).toThrow('too many arguments; write it as "ttl"');
  expect(onlyArg(ttl, 'ttl SECONDS')).toBe('5');
  expect(() => onlyOne(linesOf('loop\nloop'))).toThrow(/^Corefile:3: loop: .* merge it with line 2$/);
});

test('options without a reader, or with braces, are refused', () => {
  const seen = [];
  const readers = { a: (line) => seen.push(line.args) };
  readOptions(lineOf('x {\n a 1\n a 2\n}'), readers);
  expect(seen).toEqual([['1'], ['2']]);
  expect(() => readOptions(lineOf('x { constructor }'), readers)).toThrow('unknown option "constructor"');
  expect(() => readOptions(lineOf('x { a { b } }'), readers)).toThrow('takes no braces');
});

test('readEach reports every faulty line', () => {
  const read = (text) => readEach(linesOf(text), (line) => readInteger(line, line.args[0], 0, 9));
  expect(read('a 1\na 2')).toEqual([1, 2]);
  const errors = [2, 4].map((line) =>
    expect.objectContaining({ message: expect.stringContaining(`:${line}:`) }),
  );
  expect(() => read('a x\na 2\na 10')).toThrow(expect.objectContaining({ errors }));
});

test.each(['', '1.5', '1e1', '0x1', '-1', '11', ' 1'])('%j is no whole number from 0 to 10', (text) => {
  expect(() => readInteger(ttl, text, 0, 10)).toThrow('give a whole number from 0 to 10');
});

test('durations, choices and addresses', () => {
  expect(['0', '1m30s', '.5ms'].map((text) => readDuration(ttl, text))).toEqual([0, 90_000, 0.5]);
  for (const text of ['5', '-1s', '1d', '']) expect(() => readDuration(ttl, text)).toThrow('a duration');
  expect(() => readChoice(ttl, 'c', ['a', 'b'])).toThrow('give one of a, b');
  expect(readListenAddress(ttl, '[::1]:80')).toEqual({ host: '::1', port: 80 });
  for (const text of ['8080', ':65536']) expect(() => readListenAddress(ttl, text)).toThrow('with a port');
});

test('zones fall back only where none is written', () => {
  expect(readZones(ttl, [], ['a.'])).toEqual(['a.']);
  expect(readZones(ttl, ['B', '10.0.0.0/8'], ['a.'])).toEqual(['b.', '10.in-addr.arpa.']);
  expect(readZones(ttl, ['a..b'], ['a.'])).toEqual([]);
  expect(readFallthrough(lineOf('fallthrough'))).toEqual(['.']);
});

function warnedLines(text) {
  const warnings = new Set();
  return { lines: linesOf(text).map((line) => warningInto(warnings, line)), warnings };
}

test('surplus words are the next option, or else have no effect where the reader says so', () => {
  const { lines, warnings } = warnedLines('x {\n a 1 b c 2 a 3\n}');
  const seen = [];
  const readers = {
    a: (line) => seen.push(onlyArg(line, 'a N')),
    b: (line) => seen.push(switchOn(line)),
    c: (line) => seen.push(firstArg(line, 'c N')),
  };
  readOptions(lines[0], readers);
  expect(seen).toEqual(['1', true, '2']);
  expect([...warnings].at(-1)).toBe('Corefile:3: x: "a 3" after "c" has no effect; write it as "c N"');
  expect(() => readOptions(lineOf('x { a 1 2 }'), readers)).toThrow('too many arguments');
});

test.each([
  [firstOne, { args: ['1'], options: [{ name: 'a' }] }],
  [lastOne, { args: [], options: [{ name: 'b' }] }],
  [allAsOne, { args: ['1'], options: [{ name: 'a' }, { name: 'b' }] }],
])('%o reads a repeated directive, with a warning', (choose, chosen) => {
  const { lines, warnings } = warnedLines('x 1 { a }\nx { b }');
  expect(choose(lines)).toMatchObject(chosen);
  expect(warnings.size).toBe(1);
});

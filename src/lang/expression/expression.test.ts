import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileExpression } from './expression.ts';
import { display, ExpressionError } from './values.ts';

const functions = new Map([['name', { takes: [], gives: 'string', call: () => 'a.b.org.' }]]);
const compile = (source) => compileExpression(source, functions, ['n']);
const run = (source) => display(compile(source).evaluate(undefined, [7n]));

test.each([
  ['1 + 2 * 3 - -n', '14'],
  ['[7 / 2, 7 % 4, 2 ** 3 ** 2, -2 ^ 2, 0x10 + 0b1 + 1_000, .5 + 1e1]', '[3.5 3 512 -4 1017 10.5]'],
  ['9223372036854775807 + 1', '-9223372036854775808'],
  ['true or true and false', 'true'],
  ['not false && !(1 == 1.0) || nil != nil', 'false'],
  ["[1 < n < 9, 1 < n < 5, 'a' <= 'b']", '[true false true]'],
  [
    "[n in [1, 7], n not in 1..6, 'a' in {a: 1}, n in 0..9999999999, n in 1..n]",
    '[true true true true true]',
  ],
  ["name() matches '^a\\\\..*\\\\.$' and name() not matches `^\\d`", 'true'],
  ["name() matches '^' + 'a'", 'true'],
  ["[name() contains '.b', name() startsWith 'b', name() not endsWith 'org.']", '[true false false]'],
  ["n > 5 ? 'big' : n > 1 ? 'some' : 'one'", 'big'],
  ['if n < 0 { 1 } else if n < 9 { 2 } else { 3 }', '2'],
  ['let a = n + 1; let n = a * 2; [a, n] // comment', '[8 16]'],
  [
    "[{a: {b: 1}}.a.b, {a: 1}['x']?.y.z ?? 'none', [1, 2, 3][-1], [1, 2, 3][1:], name()[:3]]",
    '[1 none 3 [2 3] a.b]',
  ],
  ["name() | split('.') | filter(# != '') | map(upper(#)) | join('-')", 'A-B-ORG'],
  ['[all(1..3, # > 0), any(1..3, {# > 3}), none([], true), one(1..3, # == 2)]', '[true false true true]'],
  ['map(1..2, let x = #; map(1..2, x * # + #index))', '[[1 3] [2 5]]'],
  ['[find([{a: 1}, {a: 2}], .a > 1), findIndex(5..9, # == n), count([true, false])]', '[map[a:2] 2 1]'],
  ['[sum(1..4), reduce(1..4, #acc * #), reduce([], #acc, n), sortBy(1..3, -#)]', '[10 24 7 [3 2 1]]'],
  ["[trim('..a.b.', '.'), trimPrefix('ab', 'a'), trimSuffix('ab', ''), repeat('ab', 2)]", '[a.b b ab abab]'],
  ["[replace('a-b-c', '-', '$&'), replace('a-b-c', '-', '', 1)]", '[a$&b$&c ab-c]'],
  ["[split('a,b,c', ',', 2), splitAfter('a,b', ','), lastIndexOf('aba', 'a')]", '[[a b,c] [a, b] 2]'],
  [
    "[int('-12'), int(2.9), float('1.5'), string(n) + 'x', len('abc'), get([1], 5)]",
    '[-12 2 1.5 7x 3 <nil>]',
  ],
  ['[max(1, 2.5), min([3, n]), abs(-n), round(-2.5), bitand(6, 3), bitshl(1, 99)]', '[2.5 3 7 -3 2 0]'],
  ['[sort([2, 10, 1]), uniq(concat([1], [1, 2])), take(reverse(1..3), 2)]', '[[1 2 10] [1 2] [3 2]]'],
  ['[mean([1, 2]), median(9, 1, 2), groupBy(1..3, # % 2)[1]]', '[1.5 2 [1 3]]'],
  ['[fromPairs(toPairs({a: 1})), fromJSON(toJSON({a: [1, nil]})).a]', '[map[a:1] [1 <nil>]]'],
  ["false && int('x') == 1", 'false'],
])('%s', (source, result) => {
  expect(run(source)).toBe(result);
});

test.each([
  ['', 'expected a value, found the end'],
  ['1 1', 'expected the end'],
  ["'a", 'cannot read'],
  ["'\\.'", 'double its backslash'],
  ['name() == A', 'text takes single quotes'],
  ['name', 'call it as name()'],
  ['constructor()', 'unknown function'],
  ['name(1)', 'the arguments of name'],
  ['upper(1)', 'upper needs string, but is given int'],
  ['name() == 53', 'cannot take string and int'],
  ['name() && true', 'needs bool'],
  ["name() matches '('", 'malformed'],
  ['#', 'unknown name'],
  ['('.repeat(100), 'nests more than 64 deep'],
  ['!'.repeat(100), 'nests more than 64 deep'],
  [`1${'+1'.repeat(1001)}`, 'more than 2000 tokens'],
])('refuses %# before any query', (source, problem) => {
  expect(() => compile(source)).toThrow(problem);
});

test.each([
  ['n % 0', 'division by zero'],
  ['[1][n]', 'out of range'],
  ['int(name())', 'is not an int'],
  ['1..9999999999', 'steps'],
  ["repeat('a', 9999999999)", 'steps'],
  ["reduce(1..99, #acc + #acc, 'a')", 'steps'],
  ['reduce(1..99, [#acc, #acc], 1)', 'steps'],
  ['all(1..999, all(1..999, all(1..999, true)))', 'steps'],
])('%s fails when it runs', (source, problem) => {
  expect(() => run(source)).toThrow(problem);
});

function expectValueOrOwnError(source) {
  try {
    expect(run(source)).not.toContain('undefined');
  } catch (error) {
    expect(error, source).toBeInstanceOf(ExpressionError);
  }
}

test('any text gives a value or an ExpressionError', () => {
  const piece = fc.constantFrom(
    ..."()[]{},.:;?|#n'`\\-+*0_xe =!<",
    ...'in not let if else map( name() .. 1'.split(' '),
  );
  const property = fc.property(fc.array(piece, { maxLength: 10 }), (parts) =>
    expectValueOrOwnError(parts.join('')),
  );
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test('any operator or function with any values gives a value or an ExpressionError', () => {
  const value = fc.constantFrom(
    ...`nil true 0 -1 9223372036854775807 1.5 (0/0) '' 'a(' [] [1,'a',nil] {a:1}`.split(' '),
  );
  // A variable hides the type until it runs.
  const args = fc.array(
    value.map((text) => `(let v = ${text}; v)`),
    { minLength: 3, maxLength: 3 },
  );
  const forms = [
    ...'+ - * / % ** .. < == in matches contains ?? and'.split(' ').map((word) => `$0 ${word} $1`),
    ...'len int float trim max abs round first flatten uniq sort keys sum join'
      .split(' ')
      .map((f) => `${f}($0)`),
    ...'get split repeat take concat bitshr join map any sortBy'.split(' ').map((f) => `${f}($0, $1)`),
    ...['split($0, $1, $2)', 'replace($0, $1, $1, $2)', '$0[$1]', '$0[$1:$2]', 'reduce($0, #acc + #, $1)'],
  ];
  const property = fc.property(fc.constantFrom(...forms), args, (form, values) =>
    expectValueOrOwnError(form.replace(/\$(\d)/g, (_, index) => values[index])),
  );
  fc.assert(property, { seed: 1, numRuns: 5000 });
});

test.each(['== 4', '> 0', 'in [0, 6]', 'in 1..5'])('refuses Weekday() %s, as CoreDNS does', (rest) => {
  expect(() => compile(`date('2024-02-29').Weekday() ${rest}`)).toThrow('put it in int()');
});

test.each([
  "date('2024-01-01').AddDate(999999999, 0, 0)",
  "date(name(), '2006')",
  "date('2024-01-01') + 1",
  'timezone(name())',
  "duration('9999999h' + name()[:0])",
  'name().Hour()',
])('fails on %s', (source) => {
  expect(() => run(source)).toThrow(ExpressionError);
});

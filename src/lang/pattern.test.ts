import { expect, test } from 'vitest';
import { compilePattern, PatternError } from './pattern.ts';

test("it reads Go's syntax and matches anywhere", () => {
  const pattern = compilePattern('(?i)(?P<word>[[:alpha:]]+)(-x)?\\Q.\\E\\z');
  expect(pattern.match('1 Web.')).toEqual(['Web.', 'Web', '']);
  expect(pattern.groupNumbers).toEqual(new Map([['word', 1]]));
  expect([pattern.test('a.'), pattern.test('a.b'), pattern.match('1.')]).toEqual([true, false, undefined]);
});

test('what would backtrack for ever comes to an end', () => {
  expect(compilePattern('^(a+)+(a|aa)*$').match(`${'a'.repeat(1000)}!`)).toBeUndefined();
});

test.each([
  ['(a', 'missing closing )'],
  ['(a)\\1', 'malformed'],
  ['(?=a)', 'malformed'],
  ['(a{1000}){1000}', 'more than 10000'],
  [`(${'a'.repeat(1000)}){1,1000}`, 'more than 10000'],
  [`[${'\\a'.repeat(2000)}`, 'malformed'],
  ['a'.repeat(10_001), 'longer than 10000 characters'],
  ['[ab]{1000}'.repeat(11), 'more than 10000'],
  ['[ab]{1000}'.repeat(1000), 'more than 10000'],
  [`${'('.repeat(4000)}${')'.repeat(4000)}`, 'malformed'],
])('refusal %#', (source, problem) => {
  expect(() => compilePattern(source)).toThrow(PatternError);
  expect(() => compilePattern(source)).toThrow(problem);
});

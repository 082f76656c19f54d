import { afterEach, expect, test, vi } from 'vitest';
import { formatJson, formatTable, painterFor } from './terminal.ts';

afterEach(() => vi.unstubAllEnvs());

test.each([
  [true, '', 'xterm', '\x1b[31mx\x1b[0m'],
  [false, '', 'xterm', 'x'],
  [true, '1', 'xterm', 'x'],
  [true, '', 'dumb', 'x'],
])('colour with isTTY %s, NO_COLOR %j and TERM %s', (isTTY, noColor, term, expected) => {
  vi.stubEnv('NO_COLOR', noColor);
  vi.stubEnv('TERM', term);
  expect(painterFor({ isTTY })('x', 'red')).toBe(expected);
});

test('a table aligns, cuts its widest column, and defuses control characters', () => {
  const rows = [
    ['7', 'a-very-long-name.test', 'A'],
    ['120', '\x1b[2J', 'SRV'],
  ];
  expect(formatTable(rows, painterFor({}), { alignRight: [0], width: 20 })).toEqual([
    '  7  a-very-lo…  A',
    '120  \\u001b[2J   SRV',
  ]);
});

test('JSON holds nothing that steers a terminal, and reads back the same', () => {
  const value = { text: '\x1b\x7f\x9b\u202e\n' };
  expect(formatJson(value)).toMatch(/^[ -~]+$/);
  expect(JSON.parse(formatJson(value))).toEqual(value);
});

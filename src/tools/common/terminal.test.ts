import { expect, test } from 'vitest';
import { formatJson, formatTable } from './terminal.ts';

test('a table aligns, cuts its widest column, and defuses control characters', () => {
  const rows = [
    ['7', 'a-very-long-name.test', 'A'],
    ['120', '\x1b[2J', 'SRV'],
  ];
  expect(formatTable(rows, { alignRight: [0], width: 20 })).toEqual([
    '  7  a-very-lo…  A',
    '120  \\u001b[2J   SRV',
  ]);
});

test('JSON holds nothing that steers a terminal, and reads back the same', () => {
  const value = { text: '\x1b\x7f\x9b\u202e\n' };
  expect(formatJson(value)).toMatch(/^[ -~]+$/);
  expect(JSON.parse(formatJson(value))).toEqual(value);
});

import { expect, it } from 'vitest';
import { dataOf } from '../../../test/support/dns-client.ts';
import { startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';

it('answers ANY itself and passes the rest on', async () => {
  const { server, asked } = await startInFrontOf('any');
  expect((await server.ask('example.org', 'ANY')).answer).toEqual([
    parseRecord('example.org. 8482 IN HINFO "ANY obsoleted" "See RFC 8482"'),
  ]);
  expect(asked('example.org')).toBe(0);
  expect(dataOf((await server.ask('example.org')).answer)).toEqual(['192.0.2.1']);
});

it('answers the same with the answer table on and off', async () => {
  expect(
    await expectSameWithTableOnAndOff('. {\nany\nwhoami\n}', { names: ['example.org'], types: ['ANY', 'A'] }),
  ).toBeGreaterThan(0);
});

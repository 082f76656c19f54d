import { describe, expect, it } from 'vitest';
import { dataOf } from '../../../test/support/dns-client.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { addresses, records, replying } from '../../../test/support/scripted-plugin.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';

const ANSWERS = {
  'three.': addresses('three.', 3),
  'many.': addresses('many.', 200),
  'alias.': records('t. A 10.0.0.1', 'alias. CNAME t.', 't. A 10.0.0.2', 'u. A 10.0.0.3'),
  'mail.': records('mail. MX 1 a.', 'mail. MX 1 b.'),
};
const plugins = replying((name) => ({ answer: ANSWERS[name] }));
const corefile = (lines) => `. {\n${lines}\nscripted\n}`;

async function orders(server, name, count = 90) {
  const seen = [];
  while (seen.length < count)
    seen.push((await server.ask(name)).answer.flatMap((record) => dataOf([record])).join(' '));
  return seen;
}
const distinct = (items) => [...new Set(items)].sort();

describe('loadbalance', () => {
  it('gives every order, also from the table, and lets every address into a truncated reply', async () => {
    const server = await startServer(corefile('loadbalance'), { plugins });
    expect(distinct(await orders(server, 'three'))).toHaveLength(6);
    expect(server.runtime.metric('truename_table_lookups_total', { result: 'hit' })).toBe(89);
    expect(distinct((await orders(server, 'many', 40)).join(' ').split(' '))).toHaveLength(200);
    expect(distinct(await orders(server, 'mail', 20))).toEqual(['1 a. 1 b.', '1 b. 1 a.']);
  });

  it('puts CNAMEs first and keeps each address with its owner', async () => {
    const server = await startServer(corefile('loadbalance round_robin'), { plugins });
    expect(distinct(await orders(server, 'alias', 20))).toEqual([
      't. 10.0.0.1 10.0.0.2 10.0.0.3',
      't. 10.0.0.2 10.0.0.1 10.0.0.3',
    ]);
  });

  it('puts preferred prefixes first', async () => {
    const server = await startServer(corefile('loadbalance {\nprefer 10.0.0.2/32\n}'), { plugins });
    expect(distinct(await orders(server, 'three', 20))).toEqual([
      '10.0.0.2 10.0.0.0 10.0.0.1',
      '10.0.0.2 10.0.0.1 10.0.0.0',
    ]);
  });

  it('draws the first address by weight, follows the file and survives a bad one', async () => {
    const clock = new ManualClock();
    const files = { w: '\ufeff# weights\r\nTHREE\r\n\t10.0.0.1 200\r\n' };
    const server = await startServer(corefile('loadbalance weighted w'), { plugins, files, clock });
    const leads = async (address) =>
      (await orders(server, 'three', 40)).filter((order) => order.startsWith(address)).length;
    expect(await leads('10.0.0.1')).toBeGreaterThan(35);
    for (const text of ['three\n10.0.0.2 255\n', 'three\n10.0.0.0 256\n']) {
      server.writeFile('w', text);
      await clock.advance(30_000);
      expect(await leads('10.0.0.2')).toBeGreaterThan(35);
    }
    expect(server.runtime.logLines).toEqual([
      expect.stringMatching(/w:2: expected a name.*earlier weights stay/),
    ]);
  });

  it.each([
    'loadbalance fastest',
    'loadbalance weighted',
    'loadbalance {\nreload 1s\n}',
    'loadbalance {\nprefer x\n}',
  ])('refuses %j', async (line) => {
    expect((await checkCorefile(`. {\n${line}\n}`)).errors).toEqual([
      expect.stringMatching(/^Corefile:\d: loadbalance: /),
    ]);
  });

  it('answers the same with the table on and off', async () => {
    expect(
      await expectSameWithTableOnAndOff(corefile('loadbalance'), { names: Object.keys(ANSWERS), plugins }),
    ).toBeGreaterThan(40);
  });
});

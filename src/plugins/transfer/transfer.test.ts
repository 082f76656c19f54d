import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import {
  type AskOptions,
  dataOf,
  linesOf,
  makeQuery,
  rcodeOf,
  send,
} from '../../../test/support/dns-client.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { silent, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { Opcode } from '../../wire/constants.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';

const zone = (serial: number) => `$TTL 60\n@ SOA ns admin ${serial} 1 1 1 30\n@ NS ns\nns A 192.0.2.53\n`;
const files = { db: zone(10) };
const corefile = (to: string) => `. {\n file db a.test b.test\n transfer a.test {\n to ${to}\n}\n}`;
const tcp = { tcp: true };

test('AXFR gives the zone between two copies of its SOA', async () => {
  const { ask, runtime } = await startServer(corefile('*'), { files });
  const apex = 'a.test. 60 IN SOA ns.a.test. admin.a.test. 10 1 1 1 30';
  expect(linesOf((await ask('a.test', 'AXFR', tcp)).answer)).toEqual([
    apex,
    'a.test. 60 IN NS ns.a.test.',
    'ns.a.test. 60 IN A 192.0.2.53',
    apex,
  ]);
  expect(runtime.logLines).toContain(
    '[INFO] plugin/transfer: Outgoing transfer of 4 records of zone "a.test." to 127.0.0.1 for 10 SOA serial',
  );
});

test.each<[string, AskOptions, string]>([
  ['a.test', { tcp: true, from: '127.0.0.2' }, 'NOERROR'],
  ['a.test', { tcp: true, from: '127.0.0.4' }, 'REFUSED'],
  ['a.test', { from: '127.0.0.2' }, 'REFUSED'],
  ['b.test', { tcp: true, from: '127.0.0.2' }, 'REFUSED'],
  ['ns.a.test', { tcp: true, from: '127.0.0.2' }, 'REFUSED'],
])('AXFR of %s with %j is %s', async (name, options, rcode) => {
  const { ask } = await startServer(corefile('127.0.0.2/31'), { files });
  const reply = await ask(name, 'AXFR', options);
  expect([rcodeOf(reply), reply.answer.length]).toEqual([rcode, rcode === 'NOERROR' ? 4 : 0]);
});

test('the rule of the longest zone alone decides', async () => {
  const { ask } = await startServer(
    '. {\n file db a.test b.test\n transfer {\n to *\n}\n transfer a.test {\n to 127.0.0.2/32\n}\n}',
    { files },
  );
  expect([rcodeOf(await ask('a.test', 'AXFR', tcp)), rcodeOf(await ask('b.test', 'AXFR', tcp))]).toEqual([
    'REFUSED',
    'NOERROR',
  ]);
});

test.each([
  [9, true, 4],
  [4_294_967_295, true, 4],
  [10, true, 1],
  [11, true, 1],
  [9, false, 1],
])('IXFR from serial %d, TCP %s, gives %d records', async (serial, overTcp, count) => {
  const { address } = await startServer(corefile('*'), { files });
  const query = {
    ...makeQuery('a.test', 'IXFR'),
    authority: [parseRecord(`a.test. SOA . . ${serial} 0 0 0 0`)],
  };
  expect((await send(address, query, { tcp: overTcp })).answer).toHaveLength(count);
});

test('IXFR without an SOA is malformed', async () => {
  const { ask } = await startServer(corefile('*'), { files });
  expect(rcodeOf(await ask('a.test', 'IXFR', tcp))).toBe('FORMERR');
});

test('"transfer to" inside file offers that zone alone', async () => {
  const { ask } = await startServer(
    '. {\n file db a.test {\n transfer to 127.0.0.2/32\n transfer to 127.0.0.1/32\n}\n file db b.test\n}',
    { files },
  );
  const rcodes = await Promise.all(
    ['a.test', 'b.test'].map(async (name) => rcodeOf(await ask(name, 'AXFR', tcp))),
  );
  expect(rcodes).toEqual(['NOERROR', 'REFUSED']);
});

test('a secondary is notified at the start and of each new serial', async () => {
  const clock = new ManualClock();
  const secondary = await startUpstream(() => ({ answer: [] }));
  const { writeFile } = await startServer(corefile(secondary.address), { files, clock });
  const notices = () =>
    secondary.queries.map(({ name, message }) =>
      [message.opcode, name, dataOf(message.answer)[0]?.split(' ')[2]].join(),
    );
  await expect.poll(notices).toEqual([`${Opcode.NOTIFY},a.test.,10`]);
  writeFile('db', zone(111));
  await clock.advance(65_000);
  await expect
    .poll(() => [...new Set(notices())])
    .toEqual([`${Opcode.NOTIFY},a.test.,10`, `${Opcode.NOTIFY},a.test.,111`]);
});

test('NOTIFY comes from the address that "source" names', async () => {
  const secondary = createSocket('udp4').bind(0, '127.0.0.1');
  onTestFinished(() => void secondary.close());
  await once(secondary, 'listening');
  const notice = once(secondary, 'message');
  await startServer(corefile(`127.0.0.1:${secondary.address().port}\n source 127.0.0.7`), { files });
  expect((await notice)[1].address).toBe('127.0.0.7');
});

test('a silent secondary is tried three times and reported, and no timer is left', async () => {
  const clock = new ManualClock();
  const secondary = await startUpstream(silent);
  const { runtime, close } = await startServer(corefile(secondary.address), { files, clock });
  for (const attempt of [1, 2, 3]) {
    await expect.poll(() => secondary.received).toBe(attempt);
    secondary.queries[0]?.send(Buffer.from('junk'));
    await clock.advance(2000);
  }
  expect(runtime.logLines.join()).toContain(
    `NOTIFY for zone "a.test." to ${secondary.address} failed: no reply`,
  );
  await close();
  expect(clock.pendingTimers).toBe(0);
});

test.each([
  ['. {\n transfer\n}', 'nobody may transfer'],
  [corefile('ns.example.org'), 'an IP address'],
  [corefile('10.0.0.0/33'), 'a CIDR prefix'],
])('%j is refused', async (text, reason) => {
  expect((await checkCorefile(text, { files })).errors.join()).toContain(reason);
});

test('answers the same with the table on and off, so no client gets what another was allowed', async () => {
  const hits = await expectSameWithTableOnAndOff(corefile('127.0.0.2/32'), {
    files,
    names: ['a.test', 'b.test'],
    types: ['AXFR', 'IXFR', 'SOA'],
  });
  expect(hits).toBeGreaterThan(0);
});

import { hostname } from 'node:os';
import { expect, it } from 'vitest';
import { dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { startServer } from '../../../test/support/test-server.ts';

const textsOf = async (server, name) => dataOf((await server.ask(name, 'TXT', { class: 'CH' })).answer);

it('tells the version, the authors and the host', async () => {
  const server = await startServer('. {\nchaos dns-1 ops dev ops\n}');
  for (const name of ['version.bind', 'VERSION.server'])
    expect(await textsOf(server, name)).toEqual(['"dns-1"']);
  for (const name of ['hostname.bind', 'id.server'])
    expect(await textsOf(server, name)).toEqual([`"${hostname()}"`]);
  expect(await textsOf(server, 'authors.bind')).toEqual(['"dev"', '"ops"']);
  expect((await server.ask('id.server', 'TXT', { class: 'CH' })).answer).toMatchObject([
    { class: 3, ttl: 0 },
  ]);
});

it('names the release by default, and only in class CH', async () => {
  const server = await startServer('. {\nchaos\n}');
  expect(await textsOf(server, 'version.bind')).toEqual([expect.stringMatching(/^"truename-\d+\.\d+\.\d+/)]);
  expect(rcodeOf(await server.ask('version.bind', 'TXT'))).toBe('SERVFAIL');
  expect(rcodeOf(await server.ask('other.bind', 'TXT', { class: 'CH' }))).toBe('SERVFAIL');
});

it('answers the same with the answer table on and off', async () => {
  const property = { names: ['version.bind', 'authors.bind'], types: ['TXT', 'A'], classes: ['CH', 'IN'] };
  expect(await expectSameWithTableOnAndOff('. {\nchaos v a b\nwhoami\n}', property)).toBeGreaterThan(0);
});

import { expect, test, vi } from 'vitest';
import { ask, rcodeOf } from '../../../test/support/dns-client.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';

const ANSWER = 'template ANY ANY { answer "{{ .Name }} 5 TXT ok" }';
const RULES = `. {
  acl secret.org {
    allow net 127.0.0.2 ::ffff:127.0.0.8/126
    block net 127.0.0.0/29 type A TXT
  }
  acl org {
    filter type AAAA net 0.0.0.0/0 ::/0
    block type * net ::1
    drop type ANY
  }
  ${ANSWER}
}`;

const outcome = (reply) =>
  `${rcodeOf(reply)} ${reply.answer.length} ${reply.edns.options[0]?.data.charCodeAt(1) ?? '-'}`;

test('the first rule that matches decides, across lists', async () => {
  const server = await startServer(RULES);
  const from = async (host, ...question) =>
    outcome(await server.ask(...question, { from: `127.0.0.${host}` }));
  expect(await from(1, 'a.secret.org', 'A')).toBe('REFUSED 0 15');
  expect(await from(1, 'a.secret.org', 'AAAA')).toBe('NOERROR 0 17');
  expect(await from(1, 'a.secret.org', 'MX')).toBe('NOERROR 1 -');
  expect(await from(2, 'a.secret.org', 'AAAA')).toBe('NOERROR 1 -');
  expect(await from(11, 'a.secret.org', 'AAAA')).toBe('NOERROR 1 -');
  expect(await from(12, 'a.secret.org', 'AAAA')).toBe('NOERROR 0 17');
  expect(await from(1, 'a.net', 'AAAA')).toBe('NOERROR 1 -');
  const { metric } = server.runtime;
  expect(metric('coredns_acl_blocked_requests_total', { zone: 'secret.org.' })).toBe(1);
  expect(metric('coredns_acl_filtered_requests_total', { zone: 'org.' })).toBe(2);
  expect(metric('coredns_acl_allowed_requests_total')).toBe(4);
});

test('an IPv6 client is matched by IPv6 prefixes', async () => {
  const { port } = await startServer(RULES);
  expect(outcome(await ask({ host: '::1', port }, 'a.secret.org'))).toBe('REFUSED 0 15');
  expect(outcome(await ask({ host: '::1', port }, 'a.net'))).toBe('NOERROR 1 -');
});

test('a dropped query gets no reply, however often it comes', async () => {
  const server = await startServer(RULES);
  for (const count of [1, 2]) {
    await expect(server.ask('a.org', 'ANY', { timeout: 150 })).rejects.toThrow('no reply');
    await vi.waitFor(
      () => expect(server.runtime.metric('coredns_acl_dropped_requests_total')).toBe(count),
      10_000,
    );
  }
});

test('check reports each faulty rule, and lists that do not do what they seem to', async () => {
  const { errors } = await checkCorefile(
    '. {\nacl {\ndeny\nblock A\nblock net\nblock net 10/8\nblock type B\n}\n}',
  );
  expect(errors.map((error) => error.split(':')[1])).toEqual(['3', '4', '5', '6', '7']);
  const { warnings } = await checkCorefile(`. {\nacl {\nallow\nallow net ::1\n}\n${ANSWER}\n}`);
  expect(warnings).toEqual(
    expect.arrayContaining([
      expect.stringContaining('takes every query'),
      expect.stringContaining('allowed too'),
    ]),
  );
});

test("one client's verdict is never served to another", async () => {
  await expectSameWithTableOnAndOff(RULES, {
    names: ['a.secret.org', 'a.org', 'a.net'],
    types: ['A', 'AAAA', 'MX'],
  });
});

test('queries that no address decides are served from the table', async () => {
  expect(
    await expectSameWithTableOnAndOff(RULES, { names: ['a.org', 'a.net'], types: ['AAAA'] }),
  ).toBeGreaterThan(100);
});

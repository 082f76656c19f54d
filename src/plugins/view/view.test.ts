import { expect, test } from 'vitest';
import { dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';

const block = (says, ...lines) =>
  `. {\n${lines.join('\n')}\ntemplate ANY ANY { answer "a. TXT ${says}" }\n}\n`;
const view = (name, ...expressions) =>
  block(name, `view ${name} {`, ...expressions.map((e) => `expr ${e}`), '}');
const said = async (server, ...query) => dataOf((await server.ask(...query)).answer).join();

const SPLIT =
  view('one', "name() endsWith '.org.'", "incidr(client_ip(), '127.0.0.2/31')") +
  view('two', "type() in ['AAAA', 'MX']") +
  block('rest');

test('the first block whose expressions all hold takes the query', async () => {
  const server = await startServer(SPLIT);
  expect(await said(server, 'a.org', 'AAAA', { from: '127.0.0.3' })).toBe('"one"');
  expect(await said(server, 'a.org', 'AAAA', { from: '127.0.0.4' })).toBe('"two"');
  expect(await said(server, 'a.net', 'A', { from: '127.0.0.3' })).toBe('"rest"');
  expect(server.runtime.metric('coredns_template_matches_total', { view: 'two' })).toBe(1);
});

test.each([
  ["name() == 'a.org.' && class() == 'IN' && opcode() == 0", {}, undefined],
  ["proto() == 'tcp' && bufsize() == 65535", { tcp: true }, {}],
  ['bufsize() == 512 && size() == 23', { edns: false }, { edns: 512 }],
  ['do()', { dnssecOk: true }, {}],
  ['id() == 7', { id: 7 }, { id: 8 }],
  ["client_ip() == '127.0.0.5' && int(port()) in 1..65535", { from: '127.0.0.5' }, {}],
  ["server_ip() == '127.0.0.1' && server_port() == '{$PORT}'", {}, undefined],
  ["name() matches '^a\\\\.o.g\\\\.$' && incidr('fd00::1', 'fc00::/7')", {}, undefined],
  ["do() || incidr(name(), '10.0.0.0/8')", { dnssecOk: true }, {}],
])('%s', async (expression, taken, refused) => {
  const server = await startServer(view('v', expression));
  expect(await said(server, 'A.org', 'A', taken)).toBe('"v"');
  if (refused) expect(rcodeOf(await server.ask('A.org', 'A', refused))).toBe('REFUSED');
});

test("an expression sees its own block's labels, and the next block does not", async () => {
  const server = await startServer(
    block('v', 'metadata', "view v { expr metadata('view/name') == 'v' && do() }") +
      block('x{{ .Meta `view/name` }}'),
  );
  expect(await said(server, 'a.org', 'A', { dnssecOk: true })).toBe('"v"');
  expect(await said(server, 'a.org')).toBe('"x"');
});

test('check finds what could never match', async () => {
  const { errors } = await checkCorefile(
    view('v', "incidr(client_ip(), '10.0.0.0')", 'port() == 53', 'type() == "A"'),
  );
  expect(errors).toEqual([
    expect.stringMatching(/^Corefile:4: view: .*string and int/),
    expect.stringMatching(/^Corefile:5: view: .*single quotes/),
  ]);
  const { warnings } = await checkCorefile(
    view('v', 'name()', "metadata('a/b') == 'c'", "incidr(client_ip(), '10.0.0.0')"),
  );
  expect(warnings).toEqual([
    expect.stringContaining('can never match'),
    expect.stringContaining('add "metadata"'),
    expect.stringContaining('"10.0.0.0" is not a CIDR prefix'),
  ]);
});

test("one client's view is never served to another", async () => {
  await expectSameWithTableOnAndOff(SPLIT, { names: ['a.org', 'b.org'] });
});

test('where the client is not read, the table answers', async () => {
  expect(await expectSameWithTableOnAndOff(SPLIT, { names: ['a.net'] })).toBeGreaterThan(100);
});

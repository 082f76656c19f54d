import { expect, test } from 'vitest';
import { dataOf } from '../../../test/support/dns-client.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { startServer } from '../../../test/support/test-server.ts';

const SHOW_LABEL = 'template IN TXT { answer "{{ .Name }} TXT x{{ .Meta `view/name` }}" }';
const corefile = (line) => `. {\n${line}\nview blue { expr true }\n${SHOW_LABEL}\n}`;

test.each([
  ['metadata', '"xblue"'],
  ['metadata org', '"xblue"'],
  ['metadata net', '"x"'],
  ['', '"x"'],
])('labels are offered only in the zones of %j', async (line, text) => {
  const server = await startServer(corefile(line));
  expect(dataOf((await server.ask('a.org', 'TXT')).answer)).toEqual([text]);
});

test("a lookup in another block leaves the query's own labels alone", async () => {
  const server = await startServer(`org {
    metadata
    view outer { expr true }
    log . {/view/name}
    template IN A { answer "{{ .Name }} CNAME b.net" }
  }
  net {
    metadata
    view inner { expr true }
    template IN A { answer "{{ .Name }} A 10.0.0.1" }
  }`);
  expect((await server.ask('a.org')).answer).toHaveLength(2);
  expect(server.runtime.logLines).toContain('[INFO] outer');
});

test('labels keep a reply in the table', async () => {
  const hits = await expectSameWithTableOnAndOff(corefile('metadata org'), {
    names: ['a.org', 'a.net'],
    types: ['TXT'],
  });
  expect(hits).toBeGreaterThan(100);
});

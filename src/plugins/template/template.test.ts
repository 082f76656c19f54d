import { expect, test } from 'vitest';
import { dataOf, linesOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { answering, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { Flag } from '../../wire/constants.ts';

test.each([
  ['', 'SERVFAIL', []],
  ['fallthrough other.org', 'SERVFAIL', []],
  ['fallthrough', 'NOERROR', ['192.0.2.99']],
])('a name in the zone misses the pattern, with %j', async (option, rcode, data) => {
  const upstream = await startUpstream(answering('192.0.2.99'));
  const server = await startServer(`. {
    template IN A example.com {
      match ^web-[0-9]+[.]example[.]com[.]$
      answer "{{ .Name }} 60 IN A 192.0.2.5"
      ${option}
    }
    forward . ${upstream.address}
  }`);
  expect(dataOf((await server.ask('web-7.example.com')).answer)).toEqual(['192.0.2.5']);
  const reply = await server.ask('mail.example.com');
  expect([rcodeOf(reply), dataOf(reply.answer)]).toEqual([rcode, data]);
  expect(dataOf((await server.ask('mail.example.net')).answer)).toEqual(['192.0.2.99']);
});

test('it fills every section from the groups of the first pattern that matches', async () => {
  const server = await startServer(`. {
    template IN MX example {
      match ^ip-(?P<n>[0-9a-f]+)[.] ^x(?P<n>.)
      answer "{{ .Name }} 60 in {{ .Type }} 10 {{ .Name }}"
      additional "{{ .Name }} 60 {{ .Class }} A 10.0.0.{{ parseInt .Group.n 16 8 }}"
      authority "{{ .Zone }} IN SOA ns.example hostmaster.example (1 60 60 60 60)"
      upstream
    }
  }`);
  const reply = await server.ask('ip-ff.example', 'ANY');
  expect(linesOf([...reply.answer, ...reply.authority, ...reply.additional])).toEqual([
    'ip-ff.example. 60 IN MX 10 ip-ff.example.',
    'example. 3600 IN SOA ns.example. hostmaster.example. 1 60 60 60 60',
    'ip-ff.example. 60 IN A 10.0.0.255',
  ]);
  expect(reply.flags & Flag.AA).toBeTruthy();
  expect(dataOf((await server.ask('x7.example', 'MX')).additional)).toEqual(['10.0.0.7']);
  const labels = { zone: 'example.', class: 'IN', type: 'MX' };
  expect(server.runtime.metric('coredns_template_matches_total', labels)).toBe(2);
});

test('rcode, ederror and an empty template', async () => {
  const server = await startServer(`. {
    template ANY ANY invalid {
      rcode NXDOMAIN
      ederror 21 "not here"
    }
    template ANY AAAA
  }`);
  const denied = await server.ask('a.invalid', 'TYPE999');
  expect([rcodeOf(denied), denied.edns.options]).toEqual([
    'NXDOMAIN',
    [{ code: 15, data: '\0\x15not here' }],
  ]);
  expect(server.runtime.metric('coredns_template_matches_total', { type: '' })).toBe(1);
  expect(await server.ask('a.org', 'AAAA')).toMatchObject({ rcode: 0, answer: [] });
});

test('variables and conditions', async () => {
  const server = await startServer(`. {
    template IN A {
      match ^(?P<ip>[0-9-]+)[.]
      expr "any(['10.0.0.0/8', '192.168.0.0/16'], incidr(ip, #))"
      var ip replace(group('ip'), '-', '.')
      var ttl len(ip) + len(group(0) + group('none') + group(9))
      answer "{{ .Name }} {{ .Var.ttl }} IN A {{ .Var.ip }}"
      fallthrough
    }
    template IN A { rcode NXDOMAIN }
  }`);
  expect(linesOf((await server.ask('10-1-2-3.org')).answer)).toEqual(['10-1-2-3.org. 17 IN A 10.1.2.3']);
  expect(rcodeOf(await server.ask('11-1-2-3.org'))).toBe('NXDOMAIN');
  const broken = await server.ask('1-2.org');
  expect(rcodeOf(broken)).toBe('SERVFAIL');
  expect(broken.edns.options[0].data).toContain('"1.2" is not an IP address');
});

test('the client, the question and the message', async () => {
  const server = await startServer(`. {
    template IN TXT {
      answer "{{ .Question.Name }} TXT {{ .Remote }} {{ .Message.Id }} {{ .Message.MsgHdr.RecursionDesired }} {{ (index .Message.Question 0).Qtype }}"
      answer "{{ if false }}no record{{ end }}"
    }
  }`);
  const reply = await server.ask('a.org', 'TXT', { from: '127.0.0.9', id: 77 });
  expect(dataOf(reply.answer)).toEqual(['"127.0.0.9" "77" "true" "16"']);
});

test('a CNAME is followed through the server, and a loop ends', async () => {
  const upstream = await startUpstream(answering('192.0.2.7'));
  const server = await startServer(`. {
    template IN ANY alias.org { answer "{{ .Name }} 60 CNAME real.net" }
    template IN ANY loop.org { answer "{{ .Name }} 60 CNAME a.{{ .Name }}" }
    forward . ${upstream.address}
  }`);
  expect(dataOf((await server.ask('alias.org')).answer)).toEqual(['192.0.2.7', 'real.net.']);
  expect(dataOf((await server.ask('alias.org', 'TXT')).answer)).toEqual(['real.net.']);
  expect((await server.ask('loop.org')).answer).toHaveLength(11);
});

test('of several records that one template writes, the first is served', async () => {
  const server = await startServer('. {\n template IN MX { answer "a. MX 1 a.{{ println }}b. MX 1 b." }\n}');
  expect(dataOf((await server.ask('a', 'MX')).answer)).toEqual(['1 a.']);
});

test('a failure is explained and counted by its kind', async () => {
  const server = await startServer(`. {
    template IN A { answer "{{ .Name }} A {{ .Name }}" }
    template IN NS { authority "{{ index .Match 1 }} NS a." }
  }`);
  for (const [type, reason] of Object.entries({
    A: 'answer record',
    NS: 'out of range',
  })) {
    const reply = await server.ask('a.org', type);
    expect([rcodeOf(reply), reply.edns.options[0].data]).toEqual([
      'SERVFAIL',
      expect.stringContaining(reason),
    ]);
  }
  expect(server.runtime.metric('coredns_template_rr_failures_total', { section: 'answer' })).toBe(1);
  expect(server.runtime.metric('coredns_template_template_failures_total', { section: 'authority' })).toBe(1);
});

test('no octet of a name adds a word or a record, even where a group cuts an escape', async () => {
  const server = await startServer(`. {
    template IN TXT {
      match ^.(.*)[.]org[.]$
      answer "a. TXT \\"q{{ index .Match 1 }}\\" b{{ index .Match 1 }} end"
    }
    template IN SPF {
      match ^(.)
      answer "a. TXT \\"q{{ index .Match 1 }}\\" b{{ index .Match 1 }} end"
    }
  }`);
  for (const octet of ['010', '013', '032', '034', '036', '040', '041', '059', '092', '000']) {
    for (const type of ['TXT', 'SPF']) {
      const { answer } = await server.ask(`\\${octet}x\\${octet}evil\\ A\\ 1.org`, type);
      expect(dataOf(answer), `${octet} ${type}`).toEqual([expect.stringMatching(/^"q(.*)" "b\1" "end"$/)]);
    }
  }
});

test('check reports each faulty line, and a missing fallthrough', async () => {
  const { errors, warnings } = await checkCorefile(`. {
    template IN
    template IN B
    template IN A {
      match (
      answer "{{ if }}"
      answer {{ .Name }} 60 A 1.2.3.4
      var len 1
      expr unknown
      rcode NOPE
    }
    template IN A org { match a }
  }`);
  expect(errors.map((error) => Number(error.split(':')[1])).sort((a, b) => a - b)).toEqual([
    2, 3, 5, 6, 7, 8, 9, 10,
  ]);
  expect(warnings).toEqual([
    expect.stringContaining('put each record in double quotes'),
    expect.stringContaining('other names in org. get SERVFAIL'),
  ]);
});

const BY_BRANCH = `. {
  template IN A org {
    match ^(me|fixed|alias|bad)[.]
    answer "{{ .Name }} 5 {{ if eq .Name \`me.org.\` }}A {{ .Remote }}{{ else if eq .Name \`alias.org.\` }}CNAME me.org{{ else if eq .Name \`bad.org.\` }}A x{{ else }}A 10.0.0.1{{ end }}"
  }
  template IN AAAA {
    expr name() == 'fixed.org.' or client_ip() == '127.0.0.2'
    rcode NXDOMAIN
  }
}`;

test('a reply that read the client never reaches another', async () => {
  await expectSameWithTableOnAndOff(BY_BRANCH, { names: ['me.org', 'alias.org', 'bad.org', 'none.org'] });
});

test('a branch that does not read the client is served from the table', async () => {
  expect(await expectSameWithTableOnAndOff(BY_BRANCH, { names: ['fixed.org'] })).toBeGreaterThan(100);
});

import { describe, expect, test } from 'vitest';
import { dataOf, linesOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { address, answering, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';

/** TXT tells what was asked; the other types have names in their data. */
const ZONE = `
  template IN ANY gone {
    rcode NXDOMAIN
    authority "gone. 60 SOA ns.{{ .Name }} admin.{{ .Name }} 1 2 3 4 5"
  }
  template IN ANY alias { answer "{{ .Name }} 60 CNAME hop.net." "hop.net. 60 CNAME {{ slice .Name 0 1 }}.old.net." }
  template IN A { answer "{{ .Name }} 60 A 10.0.0.{{ len .Name }}" }
  template IN TXT { answer "{{ .Name }} 60 TXT {{ .Name }}" }
  template IN NAPTR { answer "{{ .Name }} 60 NAPTR 1 2 \\"s\\" \\"sip\\" \\"\\" x.{{ .Name }}" }
  template IN SRV {
    answer "{{ .Name }} 60 SRV 0 1 80 pod.{{ .Name }}"
    additional "pod.{{ .Name }} 5 A 10.0.0.1" "other.net. 600 A 10.0.0.2"
  }`;
const serve = (rules) => startServer(`. {\n${rules}\n${ZONE}\n}`);
const all = (reply) => linesOf([...reply.answer, ...reply.authority, ...reply.additional]);

describe('name', () => {
  test.each([
    ['name A.org b.net', 'a.org', 'a.org.', 'b.net.'],
    ['name exact a.org b.net', 'x.a.org', 'x.a.org.', 'x.a.org.'],
    ['name prefix a b', 'a.org', 'b.org.', 'b.org.'],
    ['name prefix a b', 'ax.org', 'ax.org.', 'ax.org.'],
    ['name suffix .org .net answer auto', 'a.org', 'a.org.', 'a.net.'],
    ['name substring a b answer auto', 'xa.ya.org', 'xa.ya.org.', 'xb.yb.org.'],
    ['name regex (.*)-(.*)\\.org {2}.{1}.net', 'a-b.org', 'b.a.net.', 'b.a.net.'],
    ['name regex (.*)-(.*)\\.org {1}.net', '{2}-b.org', '{2}.net.', '{2}.net.'],
    ['stop {\nname regex (.*)\\.org {1}.net\nanswer name (.*)\\.net {1}.org\n}', 'a.org', 'a.org.', 'a.net.'],
    ['{\nname suffix org net\nanswer name auto\n}', 'a.org', 'a.org.', 'a.net.'],
    ['name a.org b.org\nrewrite name b.org c.org', 'a.org', 'a.org.', 'b.org.'],
    ['continue name a.org b.org\nrewrite name b.org c.org', 'a.org', 'a.org.', 'c.org.'],
  ])('rewrite %j, for %s', async (rule, name, owner, asked) => {
    const server = await serve(`rewrite ${rule}`);
    const reply = await server.ask(name, 'TXT');
    expect(all(reply)).toEqual([`${owner} 60 IN TXT "${asked}"`]);
    expect(reply.questions[0].name).toBe(`${name}.`);
  });

  test('names in data and below the question are mapped back, in every section', async () => {
    const server = await serve('rewrite name a.org b.net\nrewrite name c.org c.gone');
    expect(all(await server.ask('a.org', 'SRV'))).toEqual([
      'a.org. 60 IN SRV 0 1 80 pod.a.org.',
      'pod.a.org. 5 IN A 10.0.0.1',
      'other.net. 600 IN A 10.0.0.2',
    ]);
    expect(dataOf((await server.ask('a.org', 'NAPTR')).answer)).toEqual(['1 2 "s" "sip" "" x.a.org.']);
    expect(all(await server.ask('c.org'))).toEqual(['gone. 60 IN SOA ns.c.org. admin.c.gone. 1 2 3 4 5']);
  });

  test('"answer value" changes data alone, and "answer" may be left out the second time', async () => {
    const server = await serve(
      'rewrite name suffix org net answer name ^a\\.net a.org value ^pod\\.(.*)\\.$ p.{1}',
    );
    expect(all(await server.ask('a.org', 'SRV')).slice(0, 2)).toEqual([
      'a.org. 60 IN SRV 0 1 80 p.a.net.',
      'pod.a.net. 5 IN A 10.0.0.1',
    ]);
  });

  test('a name that becomes invalid is a SERVFAIL with the reason', async () => {
    const server = await serve('rewrite name regex (.*)\\.org {1}{1}.net');
    const reply = await server.ask(`${'a'.repeat(40)}.org`);
    expect(rcodeOf(reply)).toBe('SERVFAIL');
    expect(reply.edns.options[0].data).toContain('invalid name after rewrite');
  });
});

test('type and class change what is asked, not the question that comes back', async () => {
  const server = await serve('chaos\nrewrite continue class CH IN\nrewrite type any TXT');
  const reply = await server.ask('a.org', 'ANY', { class: 'CH' });
  expect(all(reply)).toEqual(['a.org. 60 IN TXT "a.org."']);
  expect(reply.questions).toEqual([{ name: 'a.org.', type: 255, class: 3 }]);
});

test.each([
  ['a.org 15', [15, 15, 15]],
  ['suffix org 30-300', [60, 30, 300]],
  ['prefix a -30', [30, 5, 30]],
  ['regex ^a 100-', [100, 100, 600]],
  ['substring b 0', [60, 5, 600]],
])('ttl %s', async (rule, ttls) => {
  const reply = await (await serve(`rewrite ttl ${rule}`)).ask('a.org', 'SRV');
  expect([...reply.answer, ...reply.additional].map(({ ttl }) => ttl)).toEqual(ttls);
});

test('rcode changes one code, in replies without records too', async () => {
  const server = await serve('rewrite rcode a.gone nxdomain 0\nrewrite rcode suffix org SERVFAIL REFUSED');
  const rcodes = [['a.gone'], ['b.gone'], ['a.org', 'MX'], ['a.org']].map(async (q) =>
    rcodeOf(await server.ask(...q)),
  );
  expect(await Promise.all(rcodes)).toEqual(['NOERROR', 'NXDOMAIN', 'REFUSED', 'NOERROR']);
});

test.each([
  ['a.old.net fresh.org', 'fresh.org.', 'NOERROR', 'fresh.org. 60 IN A 10.0.0.10'],
  ['prefix a.o a.b', 'a.bld.net.', 'NOERROR', 'a.bld.net. 60 IN A 10.0.0.10'],
  ['regex (.*)\\.old\\.net {1}.gone', 'a.gone.', 'NXDOMAIN', expect.stringContaining('SOA')],
])('cname %s keeps the chain before it and looks up the rest', async (rule, target, rcode, last) => {
  const reply = await (await serve(`rewrite cname ${rule}`)).ask('a.alias');
  expect(all(reply)).toEqual(['a.alias. 60 IN CNAME hop.net.', `hop.net. 60 IN CNAME ${target}`, last]);
  expect(rcodeOf(reply)).toBe(rcode);
});

describe('edns0', () => {
  const own = [{ code: 0xffee, data: 'own' }];

  test.each([
    ['local set 0xffee 0x6162', own, { 65518: 'ab' }],
    ['local append 0xffee ab', [], { 65518: 'ab' }],
    ['local append 0xffee ab', own, { 65518: 'own' }],
    ['local replace 0xffee ab', [], {}],
    ['local replace 65518 ab', own, { 65518: 'ab' }],
    ['local set 0xffee ab\nrewrite edns0 local unset 0xffee', own, {}],
    [
      'local set 0xffee {qname}\nrewrite edns0 local set 0xffef {qtype}',
      [],
      { 65518: 'a.org.', 65519: '\0\x01' },
    ],
    ['local set 0xffee {client_ip}', [], { 65518: '\x7f\0\xff\x09' }],
    ['local set 0xffee {protocol}\nrewrite edns0 local set 0xffef {no/label}', [], { 65518: 'udp' }],
    ['nsid set', [], { 3: '' }],
    ['nsid replace', [], {}],
    ['subnet set 20 56', [], { 8: '\0\x01\x14\0\x7f\0\xf0' }],
    ['subnet set 0 0', [], { 8: '\0\x01\0\0' }],
  ])('%j', async (rule, options, sent) => {
    const upstream = await startUpstream(answering());
    const server = await startServer(`. {\nrewrite continue edns0 ${rule}\nforward . ${upstream.address}\n}`);
    const reply = await server.ask('a.org', 'A', { options, from: '127.0.255.9' });
    const received = upstream.queriesFor('a.org')[0].message.edns.options;
    expect(Object.fromEntries(received.map(({ code, data }) => [code, data]))).toEqual(sent);
    expect(reply.edns.options).toEqual([]);
  });

  test.each([
    ['set 0xffee a', [], ['a']],
    ['set 0xffee a revert', [], []],
    ['set 0xffee a revert', own, ['own']],
    ['set 0xffee a\nrewrite edns0 local replace 0xffee b', [], ['b']],
    ['set 0xffee a\nrewrite edns0 local replace 0xffee b revert', [], ['a']],
  ])('a local reply after %j', async (rule, options, data) => {
    const reply = await (await serve(`rewrite continue edns0 local ${rule}`)).ask('a.org', 'A', { options });
    expect(reply.edns.options.map((option) => option.data)).toEqual(data);
  });

  test("one subnet's answer is never served to another, through the cache either", async () => {
    const subnetOf = ({ message }) => [...message.edns.options[0].data.slice(4)].map((c) => c.charCodeAt(0));
    const upstream = await startUpstream((query) => ({
      answer: [address(query.name, subnetOf(query).join('.'))],
    }));
    const server = await startServer(
      `. {\nrewrite edns0 subnet set 32 128\ncache\nforward . ${upstream.address}\n}`,
    );
    for (const from of ['127.0.0.2', '127.0.0.2', '127.0.0.3', '127.0.0.2']) {
      expect(dataOf((await server.ask('a.org', 'A', { from })).answer)).toEqual([from]);
    }
  });
});

test('check reports every faulty rule', async () => {
  const rules = `|name a|name fuzzy a b|name regex ( b|name regex a {1}|answer name a b|type A B
    name suffix a b answer|name suffix a b answer auto name a b|ttl a 9-1|ttl a -|rcode a NXDOMAIN|cname a
    edns0 local set 0x10000 a|edns0 local set 1 0xabc|edns0 local set 1 {who}|edns0 subnet set 33 1|edns0 nsid set 1`;
  const lines = rules.split(/[|\n]/).map((rule) => `rewrite ${rule}`);
  const { errors } = await checkCorefile(`. {\n${lines.join('\n')}\n}`);
  expect(errors).toEqual(
    lines.map((_, index) => expect.stringContaining(`Corefile:${index + 2}: rewrite: `)),
  );
});

test('check warns of rules that hide others, and of answers under the wrong name', async () => {
  const { warnings } = await checkCorefile('. {\nrewrite cname a b\nrewrite name suffix a b\nwhoami\n}');
  expect(warnings).toEqual([
    expect.stringContaining('later rules never run'),
    expect.stringContaining('answer auto'),
  ]);
});

test('the table changes nothing, while cached TTLs count down', async () => {
  const upstream = await startUpstream(answering('192.0.2.1', 20));
  const corefile = `. {
    rewrite continue ttl suffix up -10
    rewrite continue name suffix .org .up answer auto
    rewrite continue rcode a.gone NXDOMAIN NOERROR
    rewrite continue cname suffix old.net up
    rewrite edns0 local set 0xffee tag
    cache
    template IN ANY gone { rcode NXDOMAIN }
    template IN ANY alias { answer "{{ .Name }} CNAME a.old.net" }
    forward . ${upstream.address}
  }`;
  const names = ['a.org', 'b.up', 'a.gone', 'a.alias'];
  expect(await expectSameWithTableOnAndOff(corefile, { names, maxPause: 200, steps: 300 })).toBeGreaterThan(
    30,
  );
});

test('an option made from the client is never served to another', async () => {
  await expectSameWithTableOnAndOff(`. {\nrewrite edns0 local set 0xffee {client_ip}\n${ZONE}\n}`, {
    names: ['a.org'],
  });
});

import { describe, expect, it } from 'vitest';
import { makeReply } from '../../src/chain/reply.ts';
import { ask, dataOf, rcodeOf } from '../support/dns-client.ts';
import { records } from '../support/scripted-plugin.ts';
import { checkCorefile, startServer } from '../support/test-server.ts';

const plugins = [
  {
    name: 'say',
    before: 'whoami',
    configure:
      ([{ args }]) =>
      (host) =>
        host.use(
          () =>
            ({ name }) =>
              makeReply('say', { answer: records(`${name} TXT ${args[0]}`) }),
        ),
  },
];
const block = (keys, ...lines) => `${keys} {\n${lines.join('\n')}\n}\n`;

describe('server blocks', () => {
  const corefile =
    block('.', 'say root') +
    block('org', 'say org') +
    block('a.org 10.0.0.0/23', 'say a') +
    block('empty') +
    block('end', 'errors');

  it.each([
    ['x.A.org', 'A', 'a'],
    ['xa.org', 'A', 'org'],
    ['net', 'A', 'root'],
    ['9.1.0.10.in-addr.arpa', 'PTR', 'a'],
    ['9.2.0.10.in-addr.arpa', 'PTR', 'root'],
    ['a.org', 'DS', 'org'],
    ['net', 'DS', 'root'],
  ])('%s %s goes to %s', async (name, type, expected) => {
    const server = await startServer(corefile, { plugins });
    expect(dataOf((await server.ask(name, type)).answer)).toEqual([`"${expected}"`]);
  });

  it('refuse without a block or with an empty one, and fail past the end of the chain', async () => {
    const server = await startServer(block('empty') + block('end', 'errors'));
    const replies = await Promise.all(['none', 'empty', 'end'].map((name) => server.ask(name)));
    expect(replies.map(rcodeOf)).toEqual(['REFUSED', 'REFUSED', 'SERVFAIL']);
    expect(server.runtime.logLines).toContain('[ERROR] plugin/errors: 2 end. A: no next plugin found');
  });

  it('may bind one address while another zone takes all the rest', async () => {
    const server = await startServer(block('a', 'bind 127.0.0.2', 'say bound') + block('b', 'say unbound'), {
      plugins,
    });
    const bound = { host: '127.0.0.2', port: server.port };
    for (const tcp of [false, true]) {
      const replies = [
        await ask(bound, 'a', 'A', { tcp }),
        await ask(bound, 'b', 'A', { tcp }),
        await server.ask('b', 'A', { tcp }),
      ];
      expect(replies.map(rcodeOf)).toEqual(['NOERROR', 'REFUSED', 'NOERROR']);
    }
  });
});

describe('checking a Corefile', () => {
  it.each([
    [
      block('a', 'whoami') + block('A.:53', 'whoami'),
      /^Corefile:4: zone a\. on dns:\/\/:53 is already served from Corefile:1; merge/,
    ],
    [
      block('a', 'whoami') + block('a', 'bind 127.0.0.1', 'whoami'),
      /^Corefile:4: zone a\. .* already served/,
    ],
    [
      block('.', 'whoami', 'fowrard . 127.0.0.1'),
      /^Corefile:3: fowrard: unknown directive "fowrard"; check its spelling/,
    ],
    [block('.', 'dnssec'), /^Corefile:2: dnssec: this directive is not built.*; sign the zone/],
    [block('.', 'constructor'), /unknown directive/],
    [block('.', 'proxy . 127.0.0.1:5300 {', 'protocol grpc', '}'), /^Corefile:3: proxy: .*"protocol grpc"/],
    [block('.', 'bind nowhere0'), /"nowhere0" is not valid/],
    ['# nothing\n', /has no server block/],
  ])('refuses %j', async (corefile, error) => {
    expect((await checkCorefile(corefile)).errors).toEqual([expect.stringMatching(error)]);
  });

  it.each([
    [block('.', 'pprof', 'whoami'), /pprof: this directive is not built and has no effect/],
    [block('.', 'proxy . 127.0.0.1:5300 {', 'policy first', '}'), /read as "forward"/],
    [
      block('.', 'whoami') + block('.', 'view v {', 'expr true', '}', 'whoami'),
      /^Corefile:4: this block can never match/,
    ],
    [block('a:853', 'whoami') + block('tls://b', 'whoami'), /port 853 serves dns:\/\//],
    [block('tls://.', 'whoami'), /has no certificate.*; add "tls CERT KEY"/],
    [block('.', 'bind 127.0.0.1 {', 'except 127.0.0.1', '}'), /no address is left/],
    [block('a', 'bind 0.0.0.0') + block('a', 'bind ::'), /^Corefile:4: this block is never used/],
    [block('.'), /this block is empty/],
  ])('warns of %j', async (corefile, warning) => {
    expect(await checkCorefile(corefile)).toEqual({ errors: [], warnings: [expect.stringMatching(warning)] });
  });

  it('reads the old "transfer to" option as the directive', async () => {
    const files = { db: '@ 60 SOA ns root 1 2 3 4 5\n@ 60 NS ns\nns 60 A 192.0.2.1\n' };
    const server = await startServer(block('example', 'file db {', 'transfer to *', '}'), { files });
    expect((await server.ask('example', 'AXFR', { tcp: true })).answer).toHaveLength(4);
    expect(server.runtime.logLines.join()).toContain('read as the "transfer" directive');
  });
});

import { describe, expect, it } from 'vitest';
import { gistOf } from '../../../test/support/fed-cluster.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { answering, startUpstream } from '../../../test/support/mock-upstream.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';

describe('alternate', () => {
  it("asks each rcode's own upstream once, and with original leaves out what rewrite added", async () => {
    const first = await startUpstream((query) => {
      const rcode = rcodeNames.parse(query.name.split('.')[0].toUpperCase());
      return rcode ? { rcode } : answering('192.0.2.1')(query);
    });
    const second = await startUpstream(answering('192.0.2.2'));
    const third = await startUpstream(() => ({ rcode: 3 }));
    const server = await startServer(`. {
      rewrite edns0 local set 0xffee 0x61
      forward . ${first.address}
      alternate nxdomain . ${second.address}
      alternate original SERVFAIL,REFUSED . ${third.address}
    }`);
    const gists = [];
    for (const name of ['fine', 'nxdomain', 'refused', 'notimp'])
      gists.push(gistOf(await server.ask(`${name}.test`)));
    expect(gists).toEqual(['192.0.2.1', '192.0.2.2', 'NXDOMAIN', 'NOTIMP']);
    const optionsAt = (upstream, name) =>
      upstream.queriesFor(name).map(({ message }) => message.edns.options.length);
    expect([optionsAt(second, 'nxdomain.test'), optionsAt(third, 'refused.test')]).toEqual([[1], [0]]);
    expect(second.queriesFor('refused.test')).toEqual([]);
  });

  it('takes a dead upstream for SERVFAIL, also under its old name, and its reply is cached', async () => {
    const second = await startUpstream(answering('192.0.2.2'));
    const server = await startServer(
      `. {\ncache\nforward . 127.0.0.1:${await freePort()}\nfallback SERVFAIL . dns://${second.address}\n}`,
    );
    for (const _ of [1, 2]) expect(gistOf(await server.ask('www.test'))).toBe('192.0.2.2');
    expect(second.queriesFor('www.test')).toHaveLength(1);
  });

  it.each([
    ['alternate NXDOMAIN .', 'too few arguments'],
    ['alternate NOPE . 127.0.0.1:1', '"NOPE" is not valid'],
    ['alternate NXDOMAIN . 127.0.0.1:1 {\npolicy sequential\n}', 'has no options'],
    [
      'alternate NXDOMAIN . 127.0.0.1:1\nalternate REFUSED,NXDOMAIN . 127.0.0.1:2',
      'an earlier line has NXDOMAIN',
    ],
  ])('refuses %j', async (lines, cause) => {
    expect((await checkCorefile(`. {\n${lines}\n}`)).errors).toEqual([expect.stringContaining(cause)]);
  });
});

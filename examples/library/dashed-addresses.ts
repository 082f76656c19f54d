// A directive of one's own, and a test of it. `dashed ip.test` answers 10-1-2-3.ip.test with 10.1.2.3.
import assert from 'node:assert/strict';
import { Resolver } from 'node:dns/promises';
import { isIPv4 } from 'node:net';
import { type Answer, type Plugin, type Question, startServer } from 'truename';

const dashed: Plugin = {
  name: 'dashed',
  before: 'hosts',
  setup([zone, ...rest]): (question: Question) => Answer | undefined {
    if (zone === undefined || rest.length > 0) throw new Error('it takes exactly one zone');
    const suffix = `.${zone.toLowerCase().replace(/\.?$/, '.')}`;
    return ({ name, type }) => {
      if (!name.endsWith(suffix)) return undefined;
      const address = name.slice(0, -suffix.length).replaceAll('-', '.');
      if (!isIPv4(address)) return { rcode: 'NXDOMAIN' };
      return { answer: type === 'A' ? [`${name} 60 A ${address}`] : [] };
    };
  },
};

const server = await startServer({
  plugins: [dashed],
  corefile: `. {
    bind 127.0.0.1
    dashed ip.test
    hosts /dev/null {
        192.0.2.7 db.test
    }
  }`,
});

try {
  const resolver = new Resolver();
  resolver.setServers([`127.0.0.1:${server.port}`]);
  assert.deepEqual(await resolver.resolve4('10-1-2-3.ip.test'), ['10.1.2.3']);
  assert.deepEqual(await resolver.resolve4('db.test'), ['192.0.2.7']);
  await assert.rejects(resolver.resolve4('web.ip.test'), { code: 'ENOTFOUND' });
  console.log('All three answers are right.');
} finally {
  await server.close();
}

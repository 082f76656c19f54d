import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { scratchDirectory } from '../lab/resources.ts';
import { ask } from '../support/dns-client.ts';
import { freePort } from '../support/free-port.ts';
import { testRuntime } from '../support/test-runtime.ts';

/** A copy of the source with the folder and the line that CONTRIBUTING.md shows, and no other change. */
function sourceWithExample() {
  const section = readFileSync('CONTRIBUTING.md', 'utf8').split('## Adding a directive')[1];
  const [plugin, line] = [...section.matchAll(/^```ts\n(.*?)^```/gms)].map(([, code]) => code);
  const root = scratchDirectory({ template: '. {\nbind 127.0.0.1\nforward . 127.0.0.9\n}' });
  cpSync('src', join(root, 'src'), { recursive: true });
  cpSync('package.json', join(root, 'package.json'));
  symlinkSync(resolve('node_modules'), join(root, 'node_modules'));
  mkdirSync(join(root, 'src/plugins/motd'));
  writeFileSync(join(root, 'src/plugins/motd/plugin.ts'), plugin);
  const order = join(root, 'src/chain/order.ts');
  writeFileSync(order, readFileSync(order, 'utf8').replace(/^(?= {2}hosts:)/m, line));
  return { root, load: (path: string) => import(join(root, 'src', path)) };
}

it('the directive of CONTRIBUTING.md answers on a central server and on a node, with its TTL capped', async () => {
  const { root, load } = sourceWithExample();
  const { parseCorefile } = await load('corefile/parse.ts');
  const { Server } = await load('server/server.ts');
  const { makeOffer } = await load('relay/make-offer.ts');
  const { NodeServer } = await load('node/node-server.ts');
  const { SetupErrors } = await load('node/setup-errors.ts');
  const parsingFor = (defaultPort: number) => ({ defaultPort, environment: {} });
  const answerAt = async (port: number) => (await ask({ host: '127.0.0.1', port }, 'a.test', 'TXT')).answer;

  const centralPort = await freePort();
  const corefile = '. {\nbind 127.0.0.1\ncache 30\nmotd hello\n}';
  const central = await Server.start({
    readCorefile: () => parseCorefile(corefile, 'Corefile', parsingFor(centralPort)),
    runtime: testRuntime(),
    workingDirectory: root,
  });
  onTestFinished(() => central.close());
  const expected = [{ name: 'a.test.', type: 16, class: 1, ttl: 30, data: '\x05hello' }];
  expect(await answerAt(centralPort)).toEqual(expected);
  const offer = makeOffer(central.configuration.plan);
  expect(offer.judgesClient).toBe(false);

  const [nodePort, runtime, followers] = [await freePort(), testRuntime(), []];
  const settings = {
    templatePath: join(root, 'template'),
    corefilePath: join(root, 'template'),
    kubeDnsDirectory: root,
    localAddresses: ['127.0.0.8'],
    nodeAddresses: [],
    // Nothing listens there, so an answer can only be the node's own.
    centralAddress: '127.0.0.9',
    centralService: { namespace: 'kube-system', name: 'kube-dns' },
    fallback: [],
    hasRelay: true,
  };
  const node = new NodeServer(settings, {
    parsing: parsingFor(nodePort),
    runtime,
    errors: new SetupErrors(runtime),
    relay: { follow: (follower) => followers.push(follower) },
    extend() {},
  });
  await (await node.start()).listen();
  onTestFinished(() => node.shutDown());
  followers[0].onOffer(offer, 'digest');
  await expect.poll(() => node.state).toBe('answering');
  expect(await answerAt(nodePort)).toEqual(expected);
});

import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { scratchDirectory } from '../../test/lab/resources.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import { NODE_STATUS } from '../admin/node-status.ts';
import { makeDirective } from './adapt-corefile.ts';
import { NodeServer } from './node-server.ts';
import { SetupErrors } from './setup-errors.ts';

const PLACE = { file: 'Corefile', line: 1 };

/** It binds nothing. The test decides when each central Corefile arrives. */
async function startNode(extend = () => {}) {
  const directory = scratchDirectory({ Corefile: '. {\nforward . 127.0.0.9\n}' });
  const runtime = testRuntime();
  const settings = {
    templatePath: join(directory, 'Corefile'),
    corefilePath: join(directory, 'Corefile'),
    kubeDnsDirectory: directory,
    localAddresses: ['127.0.0.8'],
    nodeAddresses: [],
    centralAddress: '127.0.0.9',
    centralService: { namespace: 'kube-system', name: 'kube-dns' },
    fallback: [],
    hasRelay: true,
  };
  const followers = [];
  const node = new NodeServer(settings, {
    parsing: { defaultPort: 53, environment: {} },
    runtime,
    errors: new SetupErrors(runtime),
    relay: { follow: (follower) => followers.push(follower) },
    extend,
  });
  const server = await node.start();
  onTestFinished(() => node.shutDown());
  function offer(line: string) {
    const directives = [makeDirective(PLACE, line.split(' '))];
    const blocks = [{ ...PLACE, zones: ['.'], root: '/', directives, withheld: [] }];
    followers[0].onOffer({ blocks, files: {}, judgesClient: false }, line);
  }
  const running = () => server.configuration.plan.blocks.find(({ source }) => source.remote)?.plugins[0].name;
  return { node, runtime, offer, running, status: () => server.provided(NODE_STATUS)[0]() };
}

it('follows an edit that is taken back while it is being loaded', async () => {
  const whileLoading = [];
  const { runtime, offer, running } = await startNode(() => whileLoading.pop()?.());
  offer('whoami');
  await expect.poll(running).toBe('whoami');
  whileLoading.push(() => offer('whoami'));
  offer('any');
  await expect.poll(() => runtime.logLines.filter((line) => line.endsWith('complete')).length).toBe(3);
  expect(running()).toBe('whoami');
});

it('leaves all to the central servers, and is ready, if it cannot run the first Corefile that it gets', async () => {
  const { node, runtime, offer, running, status } = await startNode();
  offer('cache 0');
  await expect.poll(() => node.state).toBe('forwarding');
  expect(status()).toMatchObject({ isBehind: true, absence: 'this node cannot run the central Corefile' });
  offer('whoami');
  await expect.poll(() => node.state).toBe('answering');
  expect([running(), runtime.metric('coredns_reload_failed_total')]).toEqual(['whoami', 1]);
});

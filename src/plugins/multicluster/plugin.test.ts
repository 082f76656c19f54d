import { describe, expect, it } from 'vitest';
import { service } from '../../../test/lab/objects.ts';
import { linesOf } from '../../../test/support/dns-client.ts';
import { gistOf } from '../../../test/support/fed-cluster.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';

const imported = {
  apiVersion: 'multicluster.x-k8s.io/v1alpha1',
  kind: 'ServiceImport',
  metadata: { namespace: 'far', name: 'web' },
  spec: { type: 'ClusterSetIP', ips: ['10.200.0.1'], ports: [{ name: 'http', port: 80 }] },
};

describe('multicluster', () => {
  it('serves ServiceImports, untouched by the options of the "kubernetes" beside it', async () => {
    const objects = [imported, service('shop', 'web', { clusterIP: '10.96.0.5' })];
    const server = await startServer(
      '. {\nmulticluster clusterset.local\nkubernetes cluster.local {\nmanifests m\nttl 30\nnamespaces shop\n}\n}',
      { files: { 'm/all.json': JSON.stringify(objects) } },
    );
    const names = ['web.far.svc.clusterset.local', 'web.shop.svc.cluster.local'];
    const replies = await Promise.all(names.map((name) => server.ask(name)));
    expect(linesOf(replies.flatMap(({ answer }) => answer))).toEqual([
      'web.far.svc.clusterset.local. 5 IN A 10.200.0.1',
      'web.shop.svc.cluster.local. 30 IN A 10.96.0.5',
    ]);
    expect(gistOf(await server.ask('web.shop.svc.clusterset.local'))).toBe('NXDOMAIN');
  });

  it('names only its own zones as failing while it cannot read', async () => {
    const clusters = [{ name: 'c', cluster: { server: `http://127.0.0.1:${await freePort()}` } }];
    const contexts = [{ name: 'c', context: { cluster: 'c' } }];
    const files = { config: JSON.stringify({ clusters, contexts, 'current-context': 'c' }) };
    const server = await startServer('. {\nmulticluster set.test {\nkubeconfig config\n}\n}', { files });
    expect(server.runtime.logLines.join()).toContain('until then, names in set.test. get SERVFAIL');
  });

  it('has only the options of the original', async () => {
    const check = async (option) =>
      (await checkCorefile(`. {\nmulticluster set.test {\n${option}\n}\n}`)).errors;
    expect(await check('noendpoints\nfallthrough')).toEqual([]);
    expect(await check('pods insecure')).toEqual([
      expect.stringContaining('multicluster: unknown option "pods"'),
    ]);
  });
});

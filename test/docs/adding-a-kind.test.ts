import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { writeKubeconfig } from '../lab/api-access.ts';
import { run } from '../lab/child.ts';
import { DnsServer } from '../lab/dns-server.ts';
import { lookUp } from '../lab/lookups.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { RelayLab } from '../lab/relay.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';

const RBAC = 'rbac.authorization.k8s.io';
const SOON = { timeout: 30_000 };

/** A copy of the source with the page's code in it. Its directive takes the place of `minimal`. */
function projectWithExample() {
  const section = readFileSync('CONTRIBUTING.md', 'utf8').split('## Adding a kind of object')[1];
  const [descriptor, line, plugin] = [...section.matchAll(/```ts\n(.*?)```/gs)].map(([, code]) => code);
  const root = scratchDirectory();
  for (const path of ['src', 'scripts', 'package.json', 'tsconfig.json', 'tsconfig.build.json'])
    cpSync(path, join(root, path), { recursive: true });
  symlinkSync(resolve('node_modules'), join(root, 'node_modules'));
  const write = (path: string, text: string) => writeFileSync(join(root, path), text);
  write('src/cluster/configmaps.ts', descriptor);
  write(
    'src/cluster/kinds.ts',
    readFileSync('src/cluster/kinds.ts', 'utf8').replace('OPTIONAL_KINDS = {', `$&${line}`),
  );
  write('src/plugins/minimal/plugin.ts', plugin);
  return root;
}

const configMap = (namespace: string, address: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace, name: 'db' },
  data: { address },
});

describeWith(CONTROL_PLANE, 'the kind that CONTRIBUTING.md adds', () => {
  let command: string[];
  beforeAll(async () => {
    const root = projectWithExample();
    await run(['npm', 'run', 'build'], { cwd: root });
    command = [process.execPath, join(root, 'dist/cli.js')];
  }, 120_000);

  const start = (option: string, args: string[] = []) =>
    DnsServer.start(`. {\nbind 127.0.0.1\nminimal\nkubernetes cluster.local {\n${option}\n}\n}`, {
      command,
      args,
    });
  const answerOf = (server: DnsServer, name: string) => expect.poll(() => lookUp(server, name), SOON);

  it('comes from manifests, and follows an edit', async () => {
    const directory = scratchDirectory({ 'a.json': JSON.stringify(configMap('shop', '192.0.2.1')) });
    const server = await start(`manifests ${directory}`);
    await answerOf(server, 'db.shop.maps.test').toContain('192.0.2.1');
    writeFileSync(join(directory, 'a.json'), JSON.stringify(configMap('shop', '192.0.2.2')));
    await answerOf(server, 'db.shop.maps.test').toContain('192.0.2.2');
  });

  it('comes from the API server, and follows a change', async () => {
    const cluster = await sharedCluster();
    const namespace = await cluster.newNamespace();
    const first = await cluster.api.create(configMap(namespace, '192.0.2.1'));
    const server = await start(`kubeconfig ${writeKubeconfig(cluster.admin)}`);
    await answerOf(server, `db.${namespace}.maps.test`).toContain('192.0.2.1');
    await cluster.api.delete(first);
    await answerOf(server, `db.${namespace}.maps.test`).not.toContain('192.0.2.1');
    await cluster.api.create(configMap(namespace, '192.0.2.2'));
    await answerOf(server, `db.${namespace}.maps.test`).toContain('192.0.2.2');
  });

  it('comes through a relay once that has the role, and holds up nothing until then', async () => {
    const cluster = await sharedCluster();
    const lab = await RelayLab.create(cluster);
    const { namespace } = lab;
    const first = await cluster.api.create(configMap(namespace, '192.0.2.1'));
    const relay = await lab.startRelay({ command });
    const node = await start('', lab.flagsFor([relay.url], await lab.nodeToken()));
    await expect
      .poll(() => node.process.output, SOON)
      .toMatch(/no configmaps: .*on configmaps in the server's ClusterRole/);
    await answerOf(node, 'kubernetes.default.svc.cluster.local').toContain('10.96.0.1');

    const head = { apiVersion: `${RBAC}/v1`, metadata: { name: `${namespace}-maps` } };
    await cluster.api.createAll(
      {
        ...head,
        kind: 'ClusterRole',
        rules: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch'] }],
      },
      {
        ...head,
        kind: 'ClusterRoleBinding',
        roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: head.metadata.name },
        subjects: [{ kind: 'ServiceAccount', namespace, name: 'relay' }],
      },
    );
    await answerOf(node, `db.${namespace}.maps.test`).toContain('192.0.2.1');
    await cluster.api.delete(first);
    await answerOf(node, `db.${namespace}.maps.test`).not.toContain('192.0.2.1');
  });
});

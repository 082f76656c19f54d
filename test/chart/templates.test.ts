import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { descriptorOf, KINDS, loadKind } from '../../src/cluster/kinds.ts';
import { CHART, helm, render } from '../lab/chart.ts';
import { run } from '../lab/child.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { describeWith } from '../lab/suite.ts';

const read = (path: string) => readFileSync(join(CHART, path), 'utf8');

const objectOf = async (kind: string, component: string, values: object) =>
  (await render(values)).find((one) => one.kind === kind && one.metadata.name === `truename-${component}`);

/** Every right of every role, as `component: verb resource`. */
async function rightsOf(values: object) {
  const roles = (await render(values)).filter(({ kind }) => kind === 'ClusterRole');
  return roles.flatMap(({ metadata, rules }) =>
    rules.flatMap(({ resources, verbs }) =>
      resources.map((resource) => `${metadata.name.split('-').at(-1)}: ${verbs} ${resource}`),
    ),
  );
}

describeWith(['helm', 'promtool'], 'the chart', () => {
  it('can let each role watch every kind of object, and no other', async () => {
    await Promise.all(KINDS.map(loadKind));
    const switches = Object.keys(parse(read('values.yaml')).rbac).filter((name) => name.startsWith('watch'));
    const rbac = Object.fromEntries(switches.map((name) => [name, true]));
    const roles = (await render({ shape: 'both', rbac })).filter(({ kind }) => kind === 'ClusterRole');
    const needed = KINDS.map((kind) => `list,watch ${descriptorOf(kind).group}/${kind}`).sort();
    const granted = roles.map(({ rules }) =>
      rules
        .filter(({ verbs }) => verbs.includes('watch'))
        .flatMap(({ apiGroups, resources, verbs }) =>
          resources.map((name) => `${verbs} ${apiGroups}/${name}`),
        )
        .sort(),
    );
    expect(granted).toEqual([needed, needed]);
  });

  it('turns k8sGateway into the directive and its role, or says that a Corefile lacks it', async () => {
    const k8sGateway = {
      zones: ['example.com'],
      resources: ['HTTPRoute'],
      grants: { shop: ['a.example.com'] },
    };
    const objects = await render({ k8sGateway });
    const { Corefile } = objects.find(({ kind }) => kind === 'ConfigMap').data;
    expect(Corefile).toMatch(
      /k8s_gateway example.com \{\s+resources HTTPRoute\s+cluster_ips\s+grant shop a.example.com/,
    );
    const resources = objects
      .find(({ kind }) => kind === 'ClusterRole')
      .rules.flatMap((rule) => rule.resources);
    expect(['gateways', 'httproutes', 'ingresses'].map((name) => resources.includes(name))).toEqual([
      true,
      true,
      false,
    ]);
    await expect(render({ k8sGateway, corefile: '. { whoami }' })).rejects.toThrow('has no effect');
  });

  it.each(['deployment', 'daemonset', 'both'])('passes helm lint as %s', async (shape) => {
    expect(await helm(['lint', '--strict'], { shape })).toContain('0 chart(s) failed');
  });

  it.each([
    [{ shape: 'statefulset' }, 'shape'],
    [{ node: { localIps: [] } }, 'localIps'],
    [{ node: { localIPs: ['169.254.20'] } }, 'localIPs'],
    [{ service: { create: false } }, /service.name/],
  ])('refuses %j', async (values, named) => {
    await expect(render(values)).rejects.toThrow(named);
  });

  it('gives nodes no role, and relays rights over pods and nodes only on request', async () => {
    const watches = (component: string) =>
      ['services', 'namespaces', 'endpointslices'].map((resource) => `${component}: list,watch ${resource}`);
    const least = [...watches('server'), ...watches('relay'), 'relay: create tokenreviews'];
    const corefile = '. {\n kubernetes\n forward . 192.0.2.1 {\n policy random\n}\n}';
    expect(await rightsOf({ shape: 'both', corefile })).toEqual(least);
    const usual = await rightsOf({ shape: 'both' });
    expect(usual.filter((right) => !least.includes(right))).toEqual([
      'server: list,watch pods',
      'relay: list,watch pods',
    ]);
    const most = await rightsOf({
      shape: 'both',
      corefile,
      node: { startupTaint: 'dns', completeSearchPath: true },
    });
    expect(most.filter((right) => !least.includes(right))).toEqual([
      'relay: list,watch pods',
      'relay: patch nodes',
    ]);
  });

  it('declares no port on the host, which would keep the DaemonSet from surging', async () => {
    const { spec } = (await render({ shape: 'daemonset' })).find(({ kind }) => kind === 'DaemonSet');
    expect(spec.updateStrategy.rollingUpdate).toEqual({ maxSurge: '10%', maxUnavailable: 0 });
    expect(spec.template.spec.containers[0]).not.toHaveProperty('ports');
  });

  it('gives a node no probe that its neighbour could answer, and none that makes a serving pod unready', async () => {
    const { spec } = await objectOf('DaemonSet', 'node', { shape: 'daemonset' });
    const probes = Object.entries(spec.template.spec.containers[0]).filter(([key]) => key.endsWith('Probe'));
    expect(probes.map(([key, { exec }]) => [key, exec.command[0]])).toEqual([
      ['startupProbe', 'unlink'],
      ['livenessProbe', 'unlink'],
    ]);
    expect(spec).not.toHaveProperty('minReadySeconds');
  });

  it('points nodes at a Service of its own, which holds every pod of a Service that it joins', async () => {
    const values = {
      shape: 'both',
      service: { create: false, name: 'kube-dns' },
      server: { podLabels: { 'k8s-app': 'kube-dns' } },
      relay: { clusterIP: '10.96.0.54' },
    };
    const pod = (await objectOf('DaemonSet', 'node', values)).spec.template.spec;
    expect(pod.enableServiceLinks).toBe(true);
    expect(pod.containers[0].args).toContain('--upstreamsvc=kube-system/truename-upstream');
    expect((await objectOf('Service', 'upstream', values)).spec.selector).toEqual({ 'k8s-app': 'kube-dns' });
  });

  it.each([
    [{}, ['truename-server', 'truename-relay']],
    [{ server: { podLabels: { 'k8s-app': 'kube-dns' } } }, ['truename-relay']],
    [{ service: { create: false, name: 'dns' } }, ['truename-relay']],
    [
      {
        service: { create: false, name: 'dns' },
        server: { disruptionBudget: true },
        relay: { disruptionBudget: false },
      },
      ['truename-server'],
    ],
  ])('makes no disruption budget where another may apply: %j', async (values, names) => {
    const budgets = (await render({ shape: 'both', ...values })).filter(
      ({ kind }) => kind === 'PodDisruptionBudget',
    );
    expect(budgets.map(({ metadata }) => metadata.name)).toEqual(names);
  });

  it('spreads replicas by no label that a node may lack', async () => {
    const { spec } = await objectOf('Deployment', 'server', {});
    expect(spec.template.spec.topologySpreadConstraints.map(({ topologyKey }) => topologyKey)).toEqual([
      'kubernetes.io/hostname',
    ]);
  });

  it("needs nothing of the host for Cilium's redirect, whose policy names the pods' labels and ports", async () => {
    const values = { shape: 'daemonset', node: { localRedirect: true } };
    const { metadata, spec } = (await objectOf('DaemonSet', 'node', values)).spec.template;
    expect(JSON.stringify(spec)).not.toMatch(/hostPath|"hostNetwork":true|NET_ADMIN|NET_RAW|"runAsUser":0/);
    const { redirectBackend } = (await objectOf('CiliumLocalRedirectPolicy', 'node', values)).spec;
    expect(metadata.labels).toMatchObject(redirectBackend.localEndpointSelector.matchLabels);
    expect(redirectBackend.toPorts).toEqual(
      spec.containers[0].ports.map(({ name, containerPort, protocol }) => ({
        name,
        port: `${containerPort}`,
        protocol,
      })),
    );
  });

  it("has the package's version", () => {
    expect(parse(read('Chart.yaml')).appVersion).toBe(JSON.parse(read('../package.json')).version);
  });

  it("has alerts that pass promtool's tests, each of them tested", async () => {
    const tests = join(import.meta.dirname, 'alerts.promtool.yaml');
    expect(await run(['promtool', 'test', 'rules', tests])).toContain('SUCCESS');
    const tested = readFileSync(tests, 'utf8').match(/(?<=alertname=")\w+/g);
    expect(tested).toEqual(read('files/alerts.yaml').match(/(?<=alert: )\w+/g));
  });

  it('has a dashboard whose queries are valid', async () => {
    const rules = JSON.parse(read('files/dashboard.json'))
      .panels.flatMap(({ targets }) => targets)
      .map(({ expr }, index) => ({
        record: `query${index}`,
        expr: expr.replaceAll('$__rate_interval', '5m'),
      }));
    const directory = scratchDirectory({ rules: JSON.stringify({ groups: [{ name: 'dashboard', rules }] }) });
    expect(await run(['promtool', 'check', 'rules', join(directory, 'rules')])).toContain(
      `${rules.length} rules found`,
    );
  });
});

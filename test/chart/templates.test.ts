import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { CHART, helm, render } from '../lab/chart.ts';
import { run } from '../lab/child.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { describeWith } from '../lab/suite.ts';

const read = (path: string) => readFileSync(join(CHART, path), 'utf8');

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
    expect(await rightsOf({ shape: 'both' })).toEqual(least);
    const most = await rightsOf({ shape: 'both', node: { startupTaint: 'dns', completeSearchPath: true } });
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

  it("does not let the old pod's answers to shared probes carry a new one that is never ready", async () => {
    const { spec } = (await render({ shape: 'daemonset' })).find(({ kind }) => kind === 'DaemonSet');
    const { periodSeconds, failureThreshold } = spec.template.spec.containers[0].readinessProbe;
    expect(failureThreshold).toBe(1);
    expect(0.5 ** (spec.minReadySeconds / periodSeconds)).toBeLessThan(1e-6);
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

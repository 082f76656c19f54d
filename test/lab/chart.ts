import { join, resolve } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { writeKubeconfig } from './api-access.ts';
import type { ApiObject } from './api-client.ts';
import { run } from './child.ts';
import type { Cluster } from './cluster.ts';
import { IMAGES } from './image.ts';
import type { Workload } from './kubelet.ts';
import { NODE_SITE } from './node-site.ts';
import { service } from './objects.ts';
import { CONTROL_PLANE, type Need } from './programs.ts';
import { scratchDirectory } from './resources.ts';

export const CHART: string = resolve(import.meta.dirname, '../../chart');
export const CHART_SITE: readonly Need[] = [...CONTROL_PLANE, ...NODE_SITE, ...IMAGES, 'helm', 'kube-proxy'];

/** Runs helm on the chart, with `values` and without the user's own settings. */
export function helm(args: readonly string[], values: object = {}, chart: string = CHART): Promise<string> {
  const home = scratchDirectory({ 'values.json': JSON.stringify(values) });
  const env = { HOME: home, KUBECONFIG: '/dev/null' };
  return run(['helm', ...args, chart, '--values', join(home, 'values.json')], { env });
}

export async function render(values: object): Promise<ApiObject[]> {
  const text = await helm(['template', 'truename', '--namespace=kube-system'], values);
  return parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
}

/** What the chart gives a node as its template. */
export async function chartNodeTemplate(): Promise<string> {
  const objects = (await render({ shape: 'both' })) as { data?: Record<string, string> }[];
  return objects.flatMap(({ data }) => data?.['Corefile.base'] ?? []).join('');
}

/** The chart as installed under the name `truename`, in a namespace of its own. */
export class Release {
  readonly namespace: string;
  readonly #cluster: Cluster;

  private constructor(cluster: Cluster, namespace: string) {
    this.#cluster = cluster;
    this.namespace = namespace;
  }

  static async install(cluster: Cluster, values: object, chart?: string): Promise<Release> {
    const release = new Release(cluster, await cluster.newNamespace('dns'));
    await release.upgrade(values, chart);
    return release;
  }

  async upgrade(values: object, chart?: string): Promise<void> {
    const where = [`--namespace=${this.namespace}`, `--kubeconfig=${writeKubeconfig(this.#cluster.admin)}`];
    await helm(['upgrade', '--install', ...where, 'truename'], values, chart);
  }

  workload(component: 'server' | 'relay' | 'node'): Promise<Workload> {
    const kind = component === 'node' ? 'DaemonSet' : 'Deployment';
    const metadata = { namespace: this.namespace, name: `truename-${component}` };
    return this.#cluster.api.get({ apiVersion: 'apps/v1', kind, metadata } as Workload);
  }

  /** That of the DNS Service. */
  async clusterIp(): Promise<string> {
    return (await this.#cluster.api.get(service(this.namespace, 'truename'))).spec?.clusterIP ?? '';
  }
}

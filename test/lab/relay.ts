import { join } from 'node:path';
import { type Authority, type Certificate, createAuthority } from '../support/certificates.ts';
import { freePort } from '../support/free-port.ts';
import { type ApiAccess, writeKubeconfig } from './api-access.ts';
import { ApiClient, type TokenOptions } from './api-client.ts';
import { Child, type ChildOptions, type Command } from './child.ts';
import type { Cluster } from './cluster.ts';
import { TRUENAME } from './dns-server.ts';
import { type HttpReply, httpRequest, metricIn } from './http.ts';
import type { NetworkNamespace } from './namespace.ts';
import { pod, service } from './objects.ts';
import { scratchDirectory } from './resources.ts';
import { waitFor } from './waiting.ts';

/** Where a relay inside a namespace listens. */
export const RELAY_ADDRESS = '10.96.0.54';
export const SECOND_RELAY_ADDRESS = '10.96.0.55';

const RBAC = 'rbac.authorization.k8s.io';
const WATCHING = ['list', 'watch'];
/** All that the manual says a relay needs. */
const RULES = [
  { apiGroups: [''], resources: ['services', 'namespaces', 'pods'], verbs: WATCHING },
  { apiGroups: ['discovery.k8s.io'], resources: ['endpointslices'], verbs: WATCHING },
  { apiGroups: ['authentication.k8s.io'], resources: ['tokenreviews'], verbs: ['create'] },
  { apiGroups: [''], resources: ['nodes'], verbs: ['patch'] },
];

export interface RelayProcess {
  readonly process: Child;
  readonly port: number;
  readonly url: string;
  metric(name: string, labels?: Readonly<Record<string, string>>): Promise<number>;
}

export interface RelayOptions extends ChildOptions {
  readonly command?: Command;
  /** Runs it there, at `RELAY_ADDRESS`. The API server's port must lead out of it. */
  readonly namespace?: NetworkNamespace;
  /** Within `namespace`, in place of that. */
  readonly address?: string;
  /** The port of a proxy in front of the API server. */
  readonly apiPort?: number;
  readonly port?: number;
  readonly args?: readonly string[];
}

/** A certificate, an account for relays and the account `node`, which they allow, in a namespace of their own. */
export class RelayLab {
  readonly namespace: string;
  readonly authority: Authority = createAuthority();
  readonly #certificate: Certificate = this.authority.issue([
    '127.0.0.1',
    RELAY_ADDRESS,
    SECOND_RELAY_ADDRESS,
  ]);
  readonly #cluster: Cluster;
  readonly #access: ApiAccess;

  private constructor(cluster: Cluster, namespace: string, access: ApiAccess) {
    this.#cluster = cluster;
    this.namespace = namespace;
    this.#access = access;
  }

  static async create(cluster: Cluster): Promise<RelayLab> {
    const namespace = await cluster.newNamespace('relay');
    const head = { apiVersion: `${RBAC}/v1`, metadata: { name: namespace } };
    const role = { ...head, kind: 'ClusterRole', rules: RULES };
    const binding = {
      ...head,
      kind: 'ClusterRoleBinding',
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: namespace },
      subjects: [{ kind: 'ServiceAccount', namespace, name: 'relay' }],
    };
    await cluster.api.createAll(role, binding);
    const access = { ...cluster.admin, token: await cluster.api.tokenFor(namespace, 'relay') };
    await waitFor('the role to apply', () => new ApiClient(access).list(service(namespace, '')));
    return new RelayLab(cluster, namespace, access);
  }

  /** Resolves once it is ready. */
  async startRelay({
    apiPort = this.#access.port,
    port,
    args = [],
    command = TRUENAME,
    namespace,
    address = RELAY_ADDRESS,
    ...options
  }: RelayOptions = {}): Promise<RelayProcess> {
    const listenPort = port ?? (await freePort());
    const status = `127.0.0.1:${await freePort()}`;
    const host = namespace ? address : '127.0.0.1';
    const get = (path: string): Promise<HttpReply> => {
      const request = (): Promise<HttpReply> => httpRequest(`http://${status}${path}`);
      return namespace ? namespace.inside(request) : request();
    };
    const words = [
      ...command,
      'relay',
      `--listen=${host}:${listenPort}`,
      `--tls-cert=${this.#certificate.certFile}`,
      `--tls-key=${this.#certificate.keyFile}`,
      `--allow=${this.namespace}/node`,
      `--kubeconfig=${writeKubeconfig({ ...this.#access, port: apiPort })}`,
      `--status=${status}`,
      ...args,
    ];
    const process = namespace ? namespace.spawn(words, options) : new Child(words, options);
    await process.waitFor('readiness', async () => (await get('/ready')).status === 200);
    return {
      process,
      port: listenPort,
      url: `https://${host}:${listenPort}`,
      metric: async (name, labels) => metricIn((await get('/metrics')).body, name, labels),
    };
  }

  /** With `nodeName`, it is bound to a new pod on that node, as the kubelet's would be. */
  async nodeToken(nodeName?: string, options: TokenOptions = {}): Promise<string> {
    const { api } = this.#cluster;
    const spec = { nodeName, serviceAccountName: 'node' };
    const boundTo = nodeName
      ? await api.create(pod(this.namespace, `dns-${nodeName}`, [], { spec }))
      : undefined;
    return api.tokenFor(this.namespace, 'node', { audiences: ['truename'], boundTo, ...options });
  }

  flagsFor(urls: readonly string[], token: string): string[] {
    const tokenFile = join(scratchDirectory({ token }), 'token');
    return [
      ...urls.map((url) => `--relay=${url}`),
      `--relay-ca=${this.authority.certFile}`,
      `--relay-token=${tokenFile}`,
    ];
  }
}

import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { createAuthority } from '../support/certificates.ts';
import { freePort } from '../support/free-port.ts';
import { type ApiAccess, writeKubeconfig } from './api-access.ts';
import { ApiClient } from './api-client.ts';
import { Child, type Command } from './child.ts';
import { Cluster, type ClusterDetails } from './cluster.ts';
import { Etcd } from './etcd.ts';
import { API_SERVICE_ADDRESS } from './namespace.ts';
import { atHome } from './network-switch.ts';
import { DEFAULT_NODE, node, service } from './objects.ts';
import { scratchDirectory } from './resources.ts';
import { waitFor } from './waiting.ts';

export interface ControlPlaneOptions {
  /** Runs the real EndpointSlice controller. */
  readonly controllers?: boolean;
  /** Others to run with it, by name. */
  readonly moreControllers?: readonly string[];
  readonly apiServerFlags?: readonly string[];
}

const RBAC = 'rbac.authorization.k8s.io';
const START_UP = { timeout: 180_000, interval: 200 };

const KUBEADM_ROLE = {
  apiVersion: `${RBAC}/v1`,
  kind: 'ClusterRole',
  metadata: { name: 'system:coredns' },
  rules: [
    { apiGroups: [''], resources: ['endpoints', 'services', 'pods', 'namespaces'], verbs: ['list', 'watch'] },
    { apiGroups: ['discovery.k8s.io'], resources: ['endpointslices'], verbs: ['list', 'watch'] },
  ],
};

const KUBEADM_BINDING = {
  apiVersion: `${RBAC}/v1`,
  kind: 'ClusterRoleBinding',
  metadata: { name: 'system:coredns' },
  roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'system:coredns' },
  subjects: [{ kind: 'ServiceAccount', namespace: 'kube-system', name: 'coredns' }],
};

async function launchApiServer(command: Command, admin: ApiAccess): Promise<Child> {
  const api = new ApiClient(admin);
  const child = atHome(() => new Child(command));
  await child.waitFor('readiness', () => api.request('GET', '/readyz'), START_UP);
  return child;
}

/**
 * A private etcd and kube-apiserver on loopback, with dual-stack Services and no kubelet. Starting one
 * takes several CPU-seconds, so tests that do not break it use `sharedCluster` instead.
 */
export class ControlPlane extends Cluster {
  readonly etcd: Etcd;
  readonly details: ClusterDetails;
  readonly #command: Command;
  #apiServer: Child;

  private constructor(details: ClusterDetails, etcd: Etcd, command: Command, apiServer: Child) {
    super(details);
    this.details = details;
    this.etcd = etcd;
    this.#command = command;
    this.#apiServer = apiServer;
  }

  static async start({
    controllers,
    moreControllers = [],
    apiServerFlags = [],
  }: ControlPlaneOptions = {}): Promise<ControlPlane> {
    const etcd = await Etcd.start();
    const authority = createAuthority();
    const certificate = authority.issue(['127.0.0.1', '::1', 'localhost', API_SERVICE_ADDRESS]);
    const signer = authority.issue([]);
    const admin = { port: await freePort(), ca: authority.cert, token: randomUUID() };
    const directory = scratchDirectory({ tokens: `${admin.token},admin,admin,system:masters\n` });
    const command = [
      'kube-apiserver',
      `--etcd-servers=${etcd.url}`,
      '--bind-address=127.0.0.1',
      `--secure-port=${admin.port}`,
      // It may not be a loopback address. Without a reconciler it is neither published nor contacted.
      `--advertise-address=${API_SERVICE_ADDRESS}`,
      '--endpoint-reconciler-type=none',
      `--tls-cert-file=${certificate.certFile}`,
      `--tls-private-key-file=${certificate.keyFile}`,
      `--token-auth-file=${join(directory, 'tokens')}`,
      '--authorization-mode=RBAC',
      '--service-account-issuer=https://kubernetes.default.svc',
      `--service-account-key-file=${signer.certFile}`,
      `--service-account-signing-key-file=${signer.keyFile}`,
      '--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112',
      '--disable-admission-plugins=ServiceAccount',
      '--allow-privileged',
      ...apiServerFlags,
    ];
    const apiServer = await launchApiServer(command, admin);

    const api = new ApiClient(admin);
    await api.createAll(KUBEADM_ROLE, KUBEADM_BINDING, node(DEFAULT_NODE));
    const dns = { ...admin, token: await waitFor('a token', () => api.tokenFor('kube-system', 'coredns')) };
    const asDns = new ApiClient(dns);
    await waitFor('the role to apply', async () => (await asDns.list(service('default', ''))).length > 0);

    const plane = new ControlPlane({ admin, dns, certificate, tenant: 0 }, etcd, command, apiServer);
    if (controllers) await plane.#startControllers(moreControllers);
    return plane;
  }

  /** As in a crash: connections are reset. */
  async stopApiServer(): Promise<void> {
    await this.#apiServer.stop();
  }

  /** On the same port. Its watch cache starts empty, so older resource versions get 410 Gone. */
  async startApiServer(): Promise<void> {
    this.#apiServer = await launchApiServer(this.#command, this.admin);
  }

  async restartApiServer(): Promise<void> {
    await this.stopApiServer();
    await this.startApiServer();
  }

  /** Takes the cluster back to `etcd.snapshot()`, resource versions included. */
  async restore(snapshot: string): Promise<void> {
    await this.stopApiServer();
    await this.etcd.restore(snapshot);
    await this.startApiServer();
  }

  async #startControllers(more: readonly string[]): Promise<void> {
    const command = [
      'kube-controller-manager',
      `--kubeconfig=${writeKubeconfig(this.admin)}`,
      '--leader-elect=false',
      '--secure-port=0',
      `--controllers=${['endpointslice-controller', ...more]}`,
      '--kube-api-qps=200',
      '--kube-api-burst=200',
    ];
    const manager = atHome(() => new Child(command));
    const canary = await this.api.create(
      service('kube-system', 'canary', { clusterIP: 'None', selector: { app: 'canary' } }),
    );
    const slices = (): ReturnType<ApiClient['slicesOf']> => this.api.slicesOf('kube-system', 'canary');
    await manager.waitFor('first EndpointSlice', async () => (await slices()).length > 0, START_UP);
    for (const object of [canary, ...(await slices())]) await this.api.delete(object);
  }
}

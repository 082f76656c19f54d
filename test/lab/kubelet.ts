import { join } from 'node:path';
import type {
  ConfigMap,
  Container as ContainerSpec,
  KeyToPath,
  Node,
  PodTemplateSpec,
  Probe,
  Secret,
  ServiceAccount,
  VolumeProjection,
} from 'kubernetes-types/core/v1.d.ts';
import { ApiError, type ApiObject } from './api-client.ts';
import type { Cluster } from './cluster.ts';
import { httpRequest } from './http.ts';
import { Container, imageOf } from './image.ts';
import type { Host, SiteNode } from './node-site.ts';
import { node as nodeObject, type Pod, service } from './objects.ts';

/** Does a kubelet's work for one pod of a workload, from nothing but what the API server holds. */

export interface Workload extends ApiObject {
  readonly spec: { readonly template: PodTemplateSpec };
}

type Files = Record<string, string>;

/** What containerd grants unless a pod drops it. */
const DEFAULT_CAPABILITIES =
  'chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service net_raw sys_chroot mknod audit_write setfcap';
const ACCOUNT_PATH = '/run/secrets/kubernetes.io/serviceaccount';

let podCount = 0;

function capabilitiesOf({ securityContext }: ContainerSpec): string[] {
  const { add = [], drop = [] } = securityContext?.capabilities ?? {};
  const kept = drop.some((name) => name.toUpperCase() === 'ALL') ? [] : DEFAULT_CAPABILITIES.split(' ');
  return [...kept, ...add.map((name) => name.toLowerCase())];
}

function pick(data: Files, items: readonly KeyToPath[] | undefined): Files {
  return items ? Object.fromEntries(items.map(({ key, path }) => [path, data[key] ?? ''])) : data;
}

export class RunningPod {
  readonly object: Pod;
  readonly host: Host;
  container!: Container;
  readonly #cluster: Cluster;
  readonly #node: SiteNode;

  private constructor(cluster: Cluster, node: SiteNode, host: Host, object: Pod) {
    this.#cluster = cluster;
    this.#node = node;
    this.host = host;
    this.object = object;
  }

  /** Returns at once, with the pod not yet ready. @throws if the node has a taint that the pod does not tolerate. */
  static async launch(cluster: Cluster, node: SiteNode, workload: Workload): Promise<RunningPod> {
    const { metadata, spec } = workload.spec.template;
    const { spec: nodeSpec } = await cluster.api.get<Node>(nodeObject(node.name));
    for (const { key } of nodeSpec?.taints ?? []) {
      const isTolerated = spec?.tolerations?.some(
        (one) => one.operator === 'Exists' && (one.key ?? key) === key,
      );
      // With a kubelet, the node would lose this one at once.
      if (!isTolerated && key !== 'node.kubernetes.io/not-ready') throw new Error(`${key} is not tolerated`);
    }
    const object = await cluster.api.create<Pod>({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: {
        ...metadata,
        namespace: workload.metadata?.namespace,
        name: `${workload.metadata?.name}-${podCount++}`,
      },
      spec: { containers: [], ...spec, nodeName: node.name },
    });
    return RunningPod.run(cluster, node, object);
  }

  /** For a pod that the API server holds and that is bound to `node`. */
  static async run(cluster: Cluster, node: SiteNode, object: Pod): Promise<RunningPod> {
    const host = object.spec?.hostNetwork ? node : await node.addPod();
    if (host !== node) await host.namespace.joinCluster(cluster.admin);
    const status = {
      phase: 'Running',
      podIPs: host.addresses.map((ip) => ({ ip })),
      podIP: host.addresses[0],
    };
    const pod = new RunningPod(cluster, node, host, await cluster.api.patchStatus(object, status));
    await pod.startContainer();
    return pod;
  }

  static async start(cluster: Cluster, node: SiteNode, workload: Workload): Promise<RunningPod> {
    const pod = await RunningPod.launch(cluster, node, workload);
    await pod.untilReady();
    return pod;
  }

  get output(): string {
    return this.container.monitor.output;
  }

  get #spec(): ContainerSpec {
    return this.object.spec?.containers[0] as ContainerSpec;
  }

  get #namespace(): string {
    return this.object.metadata?.namespace ?? '';
  }

  /** Also restarts one that has ended. */
  async startContainer(): Promise<void> {
    const { image: imageName = '', args = [], securityContext = {} } = this.#spec;
    const image = await imageOf(imageName);
    const env = await this.#environment();
    this.container = await Container.start(image, this.host.namespace, {
      args: args.map((arg) => arg.replace(/\$\((\w+)\)/g, (whole, name) => env[name] ?? whole)),
      env,
      files: await this.#files(),
      mounts: this.#mounts(),
      user: securityContext.runAsUser ?? image.user,
      capabilities: capabilitiesOf(this.#spec),
      noNewPrivileges: securityContext.allowPrivilegeEscalation === false,
      readOnlyRoot: securityContext.readOnlyRootFilesystem ?? false,
    });
  }

  /** Waits for its banner and its probes, and then tells the API server. */
  async untilReady(): Promise<void> {
    const { startupProbe, livenessProbe, readinessProbe } = this.#spec;
    const isReady = async (): Promise<boolean> =>
      /^truename-\d/m.test(this.output) &&
      (await this.passes(startupProbe)) &&
      (await this.passes(livenessProbe)) &&
      this.passes(readinessProbe);
    await this.container.monitor.waitFor('readiness', isReady, { interval: 200 });
    await this.#cluster.api.setReady(this.object, true);
  }

  async passes(probe: Probe | undefined): Promise<boolean> {
    if (probe?.exec) return (await this.container.exec(probe.exec.command ?? [])).status === 0;
    if (!probe?.httpGet) return true;
    const { host = this.host.addresses[0], port, path } = probe.httpGet;
    return (await this.#get(`http://${host}:${port}${path}`)).status === 200;
  }

  async metrics(port: number): Promise<string> {
    return (await this.#get(`http://${this.host.addresses[0]}:${port}/metrics`)).body;
  }

  #get(url: string): ReturnType<typeof httpRequest> {
    return this.#node.namespace.inside(() => httpRequest(url));
  }

  async #environment(): Promise<Files> {
    const env: Files = { KUBERNETES_SERVICE_HOST: '10.96.0.1', KUBERNETES_SERVICE_PORT: '443' };
    const linked = this.object.spec?.enableServiceLinks
      ? await this.#cluster.api.list(service(this.#namespace, ''))
      : [];
    for (const { metadata, spec } of linked) {
      env[`${metadata?.name?.toUpperCase().replaceAll('-', '_')}_SERVICE_HOST`] = spec?.clusterIP ?? '';
    }
    const fields: Files = {
      'metadata.uid': this.object.metadata?.uid ?? '',
      'status.hostIPs': this.#node.addresses.join(','),
      'status.podIPs': this.host.addresses.join(','),
    };
    for (const { name, value, valueFrom } of this.#spec.env ?? []) {
      env[name] = value ?? fields[valueFrom?.fieldRef?.fieldPath ?? ''] ?? '';
    }
    return env;
  }

  /** An `emptyDir` is the pod's and a `hostPath` directory the node's. */
  #mounts(): Files {
    const mounts: Files = {};
    for (const { name, mountPath } of this.#spec.volumeMounts ?? []) {
      const { emptyDir, hostPath } = this.object.spec?.volumes?.find((volume) => volume.name === name) ?? {};
      if (emptyDir) mounts[mountPath] = join(this.#node.disk, `${this.object.metadata?.uid}-${name}`);
      else if (hostPath?.type === 'DirectoryOrCreate')
        mounts[mountPath] = join(this.#node.disk, hostPath.path);
    }
    return mounts;
  }

  async #files(): Promise<Files> {
    const files: Files = {};
    const { serviceAccountName: name, volumes = [] } = this.object.spec ?? {};
    const account = await this.#read<ServiceAccount>('ServiceAccount', name);
    if (account.automountServiceAccountToken !== false) {
      files[`${ACCOUNT_PATH}/token`] = await this.#token();
      files[`${ACCOUNT_PATH}/ca.crt`] = this.#cluster.admin.ca;
    }
    for (const mount of this.#spec.volumeMounts ?? []) {
      const { configMap, secret, projected } = volumes.find((volume) => volume.name === mount.name) ?? {};
      const sources = projected?.sources ?? [
        { configMap, secret: secret && { ...secret, name: secret.secretName } },
      ];
      for (const source of sources) {
        for (const [path, text] of Object.entries(await this.#project(source)))
          files[join(mount.mountPath, path)] = text;
      }
    }
    return files;
  }

  async #project({ configMap, secret, serviceAccountToken: token }: VolumeProjection): Promise<Files> {
    if (token) return { [token.path]: await this.#token(token.audience) };
    if (secret) {
      const { data = {} } = await this.#read<Secret>('Secret', secret.name);
      return pick(
        Object.fromEntries(Object.entries(data).map(([key, text]) => [key, atob(text)])),
        secret.items,
      );
    }
    try {
      return configMap
        ? pick((await this.#read<ConfigMap>('ConfigMap', configMap.name)).data ?? {}, configMap.items)
        : {};
    } catch (error) {
      if (configMap?.optional && error instanceof ApiError && error.status === 404) return {};
      throw error;
    }
  }

  #token(audience?: string): Promise<string> {
    const options = { audiences: audience ? [audience] : undefined, boundTo: this.object };
    return this.#cluster.api.tokenFor(this.#namespace, this.object.spec?.serviceAccountName ?? '', options);
  }

  #read<T extends ApiObject>(kind: string, name: string | undefined): Promise<T> {
    return this.#cluster.api.get({
      apiVersion: 'v1',
      kind,
      metadata: { namespace: this.#namespace, name },
    } as T);
  }
}

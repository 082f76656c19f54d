import { Agent } from 'node:https';
import type { ObjectMeta } from 'kubernetes-types/meta/v1.d.ts';
import { type ApiAccess, urlOf } from './api-access.ts';
import { httpRequest } from './http.ts';
import { atHome } from './network-switch.ts';
import { type EndpointSlice, namespaceObject, type Pod, type Service, service, slice } from './objects.ts';

export interface ApiObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: ObjectMeta;
}

export interface TokenOptions {
  readonly audiences?: readonly string[];
  /** At least 600. */
  readonly expirationSeconds?: number;
  /** As the API server returned it. The token then names the pod's node, and dies with the pod. */
  readonly boundTo?: Pod;
}

export class ApiError extends Error {
  readonly status: number;

  constructor(request: string, status: number, body: string) {
    super(`${request}: ${status} ${body.slice(0, 600)}`);
    this.status = status;
  }
}

function collectionOf({ apiVersion, kind = '', metadata }: ApiObject): string {
  const group = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  const plural = `${kind
    .toLowerCase()
    .replace(/(?<!a)y$/, 'ie')
    .replace(/ss$/, 'sse')}s`;
  return metadata?.namespace ? `${group}/namespaces/${metadata.namespace}/${plural}` : `${group}/${plural}`;
}

const pathOf = (object: ApiObject): string => `${collectionOf(object)}/${object.metadata?.name}`;

/** Writes to a real API server. Each call resolves when the server has acknowledged it. */
export class ApiClient {
  readonly #access: ApiAccess;
  readonly #agent: Agent;

  constructor(access: ApiAccess) {
    this.#access = access;
    this.#agent = new Agent({ ca: access.ca, keepAlive: true });
  }

  /** @throws ApiError */
  async request<T>(method: string, path: string, body?: unknown): Promise<T> {
    const text = body === undefined ? '' : JSON.stringify(body);
    const headers = {
      authorization: `Bearer ${this.#access.token}`,
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      'content-length': Buffer.byteLength(text),
    };
    const options = { method, headers, agent: this.#agent };
    const reply = await atHome(() => httpRequest(urlOf(this.#access) + path, options, text));
    if (reply.status >= 300) throw new ApiError(`${method} ${path}`, reply.status, reply.body);
    return (reply.body.startsWith('{') ? JSON.parse(reply.body) : reply.body) as T;
  }

  /** There is no kubelet, so a pod's status is written too. */
  async create<T extends ApiObject>(object: T): Promise<T> {
    const created = await this.request<T>('POST', collectionOf(object), object);
    const { status } = object as Pod;
    return object.kind === 'Pod' && status ? this.patchStatus(created, status) : created;
  }

  /** One after the other. */
  async createAll(...objects: readonly ApiObject[]): Promise<void> {
    for (const object of objects) await this.create(object);
  }

  get<T extends ApiObject>(object: T): Promise<T> {
    return this.request('GET', pathOf(object));
  }

  /** The objects of the same kind and namespace as `like`. */
  async list<T extends ApiObject>(like: T, labelSelector = ''): Promise<T[]> {
    const path = `${collectionOf(like)}?${new URLSearchParams({ labelSelector })}`;
    const { items } = await this.request<{ items: T[] }>('GET', path);
    return items.map((item) => ({ ...item, apiVersion: like.apiVersion, kind: like.kind }));
  }

  slicesOf(namespace: string, serviceName: string): Promise<EndpointSlice[]> {
    return this.list(slice(namespace, serviceName, []), `kubernetes.io/service-name=${serviceName}`);
  }

  /** Unconditional, unless the object carries a resource version. */
  replace<T extends ApiObject>(object: T): Promise<T> {
    return this.request('PUT', pathOf(object), object);
  }

  /** A JSON merge patch. */
  patch<T extends ApiObject>(object: T, patch: unknown): Promise<T> {
    return this.request('PATCH', pathOf(object), patch);
  }

  patchStatus<T extends ApiObject>(object: T, status: unknown): Promise<T> {
    return this.request('PATCH', `${pathOf(object)}/status`, { status });
  }

  setReady(pod: Pod, ready: boolean): Promise<Pod> {
    return this.patchStatus(pod, {
      conditions: [
        { type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: new Date().toISOString() },
      ],
    });
  }

  /** With a grace period, a pod stays terminating, since no kubelet finishes it. */
  async delete(object: ApiObject, gracePeriodSeconds = 0): Promise<void> {
    await this.request('DELETE', `${pathOf(object)}?gracePeriodSeconds=${gracePeriodSeconds}`);
  }

  /** Does the namespace controller's work for Services, slices and pods, without its delay. */
  async deleteNamespace(name: string): Promise<void> {
    await this.delete(namespaceObject(name));
    for (const each of await this.list<Service>(service(name, ''))) await this.delete(each);
    await this.request('DELETE', `/api/v1/namespaces/${name}/pods?gracePeriodSeconds=0`);
    await this.request('DELETE', collectionOf(slice(name, '', [])));
    const emptied = { ...(await this.get(namespaceObject(name))), spec: { finalizers: [] } };
    await this.request('PUT', `/api/v1/namespaces/${name}/finalize`, emptied);
  }

  /** Creates the service account if need be, and asks for a token through TokenRequest. */
  async tokenFor(namespace: string, name: string, options: TokenOptions = {}): Promise<string> {
    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name } };
    await this.create(account).catch((error: unknown) => {
      if (!(error instanceof ApiError && error.status === 409)) throw error;
    });
    const { audiences, expirationSeconds = 86_400, boundTo } = options;
    const { name: podName, uid } = boundTo?.metadata ?? {};
    const boundObjectRef = boundTo && { apiVersion: 'v1', kind: 'Pod', name: podName, uid };
    const { status } = await this.request<{ status: { token: string } }>('POST', `${pathOf(account)}/token`, {
      spec: { audiences, expirationSeconds, boundObjectRef },
    });
    return status.token;
  }
}

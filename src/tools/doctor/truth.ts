import { type Address, formatAddress } from '../../base/address.ts';
import { isHostLabel } from '../../base/json-fields.ts';
import { SERVICE_NAME_LABEL } from '../../cluster/core-kinds.ts';
import { hostOf } from '../../cluster/names/host-names.ts';
import { idOf, type ObjectName, type Service, type Slice } from '../../cluster/objects.ts';
import { type Endpoint, unpackEndpoints } from '../../cluster/packed-endpoints.ts';
import type { RecordOptions } from '../../plugins/kubernetes/options.ts';
import { RecordType } from '../../wire/constants.ts';
import { closestZone, type LowerName, toName } from '../../wire/name.ts';
import type { ApiReader } from '../common/api-reader.ts';

/** What the API server says that a name has. */
export interface ExpectedAnswer {
  readonly name: LowerName;
  readonly type: number;
  /** Sorted. None means that the name must not resolve. */
  readonly addresses: readonly string[];
  readonly isHeadless: boolean;
}

const SERVICE_PAGES = 20;
const SAMPLED_SERVICES = 6;
const SAMPLED_HEADLESS = 3;
const SAMPLED_PODS = 2;

const newestFirst = (left: { version: string }, right: { version: string }): number =>
  Number(right.version) - Number(left.version);

const readyIn = (slices: readonly Slice[]): Endpoint[] =>
  slices.flatMap(({ endpoints }) => unpackEndpoints(endpoints)).filter(({ ready }) => ready);

/** Cluster names as the API server has them at this moment, under the Corefile's options if they are known. */
export class Truth {
  /** Headless Services without ports that span slices. Their endpoints move at every sync. */
  readonly restless = new Set<string>();
  readonly #api: ApiReader;
  readonly #suffix: string;
  readonly #options: RecordOptions | undefined;
  #namespaces: ReadonlySet<string> | undefined;

  static async open(api: ApiReader, domain: LowerName, options: RecordOptions | undefined): Promise<Truth> {
    const truth = new Truth(api, domain, options);
    if (options?.namespaceSelector) {
      const exposed = new Set<string>();
      const selection = { labelSelector: options.namespaceSelector, pages: SERVICE_PAGES };
      await api.list('namespaces', selection, ({ name }) => exposed.add(name));
      truth.#namespaces = exposed;
    }
    return truth;
  }

  private constructor(api: ApiReader, domain: LowerName, options: RecordOptions | undefined) {
    this.#api = api;
    this.#suffix = `.svc.${domain}`;
    this.#options = options;
    this.#namespaces = options?.namespaces;
  }

  /** The Services that changed last, and pods of the headless ones: a stale copy is wrong about those first. */
  async sample(): Promise<ExpectedAnswer[]> {
    const plain: Service[] = [];
    const headless: Service[] = [];
    const labelSelector = this.#options?.labelSelector ?? '';
    await this.#api.list('services', { labelSelector, pages: SERVICE_PAGES }, (service) => {
      if (service.externalName || this.#namespaces?.has(service.namespace) === false) return;
      const [kept, most] = service.headless ? [headless, SAMPLED_HEADLESS] : [plain, SAMPLED_SERVICES];
      kept.push(service);
      kept.sort(newestFirst).splice(most);
    });
    const facts: (ExpectedAnswer | undefined)[] = [];
    for (const service of [...plain, ...headless]) {
      const slices = await this.#slicesIfNeeded(service);
      const endpoints = readyIn(slices);
      facts.push(this.#fact(service, '', endpoints));
      if (!service.headless) continue;
      if (service.ports.length === 0 && slices.length > 1)
        this.restless.add(`${service.namespace}/${service.name}`);
      const hosts = new Set(endpoints.map((endpoint) => this.#hostOf(endpoint)).filter(Boolean));
      for (const host of [...hosts].slice(-SAMPLED_PODS)) facts.push(this.#fact(service, host, endpoints));
    }
    return facts.filter((fact) => fact !== undefined);
  }

  /** Undefined unless it is the name of a Service or of one of its pods, and that is all there is to know. */
  async of(name: LowerName): Promise<ExpectedAnswer | undefined> {
    const labels = name.endsWith(this.#suffix) ? name.slice(0, -this.#suffix.length).split('.') : [];
    const [namespace, serviceName, host = '', ...more] = labels.toReversed();
    if (!namespace || !serviceName || more.length > 0 || !labels.every(isHostLabel)) return undefined;
    if (this.#namespaces?.has(namespace) === false) return undefined;
    const found: Service[] = [];
    const fieldSelector = `metadata.name=${serviceName}`;
    const labelSelector = this.#options?.labelSelector ?? '';
    await this.#api.list('services', { namespace, fieldSelector, labelSelector }, (each) => found.push(each));
    const [service] = found;
    if (!service) {
      const isPassedOn = closestZone(name, this.#options?.fallthrough ?? []) !== undefined;
      return isPassedOn ? undefined : { name, type: RecordType.A, addresses: [], isHeadless: false };
    }
    if (service.externalName || (host && !service.headless)) return undefined;
    return this.#fact(service, host, readyIn(await this.#slicesIfNeeded(service)));
  }

  /** Empty if it depends on an option that is not known. */
  #hostOf(endpoint: Endpoint): string {
    if (this.#options) return hostOf(endpoint, this.#options.endpointPodNames);
    return endpoint.pod ? endpoint.hostname : hostOf(endpoint, false);
  }

  #fact(service: Service, host: string, endpoints: readonly Endpoint[]): ExpectedAnswer | undefined {
    let addresses: readonly Address[] = service.clusterAddresses;
    if (service.headless) {
      const members = endpoints.filter((each) => !host || this.#hostOf(each) === host);
      // The API server does not know where a slice of type FQDN leads.
      if (members.some(({ alias }) => alias)) return undefined;
      addresses = members.map(({ address }) => address);
      const mayBePodName =
        !this.#options &&
        endpoints.some((each) => hostOf(each, true) === host || hostOf(each, false) === host);
      if (addresses.length === 0 && mayBePodName) return undefined;
    } else if (this.#options?.ignoreEmptyServices && endpoints.length === 0) addresses = [];
    const size = addresses.length === 0 || addresses.some(({ length }) => length === 4) ? 4 : 16;
    return {
      name: toName(`${host && `${host}.`}${idOf(service)}${this.#suffix}`),
      type: size === 4 ? RecordType.A : RecordType.AAAA,
      addresses: [...new Set(addresses.filter(({ length }) => length === size).map(formatAddress))].sort(),
      isHeadless: service.headless,
    };
  }

  /** The one that changed last comes last. */
  async #slicesIfNeeded(service: Service): Promise<Slice[]> {
    const areNeeded = service.headless || this.#options?.ignoreEmptyServices;
    if (!areNeeded || this.#options?.endpoints === false) return [];
    return (await slicesOf(this.#api, service, this.#options?.labelSelector)).sort(newestFirst).reverse();
  }
}

async function slicesOf(api: ApiReader, { namespace, name }: ObjectName, selector = ''): Promise<Slice[]> {
  const slices: Slice[] = [];
  const labelSelector = `${SERVICE_NAME_LABEL}=${name}${selector && `,${selector}`}`;
  await api.list('endpointslices', { namespace, labelSelector }, (slice) => slices.push(slice));
  return slices;
}

/** The ready endpoints of a DNS Service: one address for each pod. */
export async function replicasOf(
  api: ApiReader,
  service: ObjectName,
): Promise<{ host: string; port: number }[]> {
  const replicas = new Map<string, { host: string; port: number }>();
  for (const slice of await slicesOf(api, service)) {
    const port = slice.ports.find(({ protocol }) => protocol === 'udp')?.port;
    for (const { pod, address, alias } of port ? readyIn([slice]) : []) {
      if (alias) continue;
      const host = formatAddress(address);
      if (!replicas.has(pod || host)) replicas.set(pod || host, { host, port: port as number });
    }
  }
  return [...replicas.values()];
}

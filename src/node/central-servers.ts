import { formatAddress, type HostPort } from '../base/address.ts';
import type { Sink, Snapshot } from '../cluster/feed.ts';
import type { Kind, ObjectsByKind } from '../cluster/kinds.ts';
import type { ClusterObject, ObjectName, Service, Slice } from '../cluster/objects.ts';
import { unpackEndpoints } from '../cluster/packed-endpoints.ts';

/** Picks the central servers' Service and its slices out of a feed, whatever the Corefile shows or hides. */
export class CentralServers implements Sink {
  readonly #name: ObjectName;
  readonly #onChange: () => void;
  /** By kind, and then by name. */
  readonly #held = new Map<Kind, Map<string, ClusterObject>>();

  constructor(name: ObjectName, onChange: () => void) {
    this.#name = name;
    this.#onChange = onChange;
  }

  /** The ready pods behind port 53, each with the port that it really listens on. */
  list(): HostPort[] {
    const service = this.#held.get('services')?.get(this.#name.name) as Service | undefined;
    const dnsPort = service?.ports.find(({ port, protocol }) => port === 53 && protocol === 'udp');
    const servers = new Map<string, HostPort>();
    for (const { ports, endpoints } of (this.#held.get('endpointslices')?.values() ??
      []) as Iterable<Slice>) {
      const target = ports.find(({ name }) => name === dnsPort?.name);
      for (const { address, ready } of unpackEndpoints(endpoints)) {
        if (target && ready) servers.set(address, { host: formatAddress(address), port: target.port });
      }
    }
    return [...servers.values()];
  }

  beginSnapshot<K extends Kind>(kind: K): Snapshot<ObjectsByKind[K]> {
    const objects = new Map<string, ClusterObject>();
    return {
      add: (object) => void (this.#isCentral(kind, object) && objects.set(object.name, object)),
      commit: async () => {
        this.#held.set(kind, objects);
        this.#onChange();
      },
      abandon: () => {},
    };
  }

  upsert<K extends Kind>(kind: K, object: ObjectsByKind[K]): void {
    if (this.#isCentral(kind, object)) {
      this.#held.get(kind)?.set(object.name, object);
      this.#onChange();
    } else {
      this.remove(kind, object);
    }
  }

  remove(kind: Kind, { namespace, name }: ObjectName): void {
    if (namespace === this.#name.namespace && this.#held.get(kind)?.delete(name)) this.#onChange();
  }

  heard(): void {}

  skipped(): void {}

  #isCentral(kind: Kind, object: ClusterObject): boolean {
    const service = kind === 'services' ? object.name : (object as Slice).service;
    return object.namespace === this.#name.namespace && service === this.#name.name;
  }
}

import { networkInterfaces } from 'node:os';
import { type Address, parseAddress } from '../../base/address.ts';
import type { Timer } from '../../base/clock.ts';
import { NONE } from '../../base/json-fields.ts';
import type { Runtime } from '../../base/runtime.ts';
import { ndotsOf } from '../../cluster/names/pod-search-path.ts';
import type { Namespace, Pod } from '../../cluster/objects.ts';
import { SYNC_KEY } from '../../cluster/store/collection.ts';
import type { ClusterStore } from '../../cluster/store/store.ts';
import type { DependencyTracker } from '../../cluster/view.ts';
import type { Workloads } from '../../cluster/workloads.ts';
import { Accounts, type SearchingCaller } from './accounts.ts';
import type { WorkloadSeries } from './series.ts';

/** All in milliseconds. kubelet may hear of a deletion late, and then gives the whole grace period. */
const LATE_END = 10_000;
const END_CHECK_INTERVAL = 1000;
const INTERFACE_CHECK_INTERVAL = 5000;
const LOOPBACK = ['127.0.0.1', '::1'];

function machineAddresses(): Set<Address> {
  let texts = LOOPBACK;
  try {
    texts = texts.concat(
      Object.values(networkInterfaces()).flatMap((all = []) => all.map((it) => it.address)),
    );
  } catch {
    // Some sandboxes refuse the call. Pods still tell their nodes' addresses.
  }
  return new Set(texts.flatMap((text) => parseAddress(text) ?? []));
}

/** Tells who has an address. */
export class PodDirectory implements Workloads {
  readonly accounts: Accounts;
  readonly #store: ClusterStore;
  readonly #runtime: Runtime;
  /** When each terminating pod that has been looked up stops counting, by the wall clock. */
  readonly #endings = new Map<Address, number>();
  readonly #timers: Timer[];
  #ownAddresses = machineAddresses();
  #hasMetStranger = false;

  constructor(store: ClusterStore, series: WorkloadSeries, runtime: Runtime) {
    const { clock, versions } = runtime;
    this.#store = store;
    this.#runtime = runtime;
    this.accounts = new Accounts((address) => this.#identify(address), series, versions);
    this.#timers = [
      clock.every(END_CHECK_INTERVAL, () => this.#endPods(), 'chore'),
      clock.every(INTERFACE_CHECK_INTERVAL, () => this.#readInterfaces(), 'chore'),
    ];
  }

  get isSynced(): boolean {
    return this.#store.synced;
  }

  get whenSynced(): Promise<void> {
    return this.#store.whenSynced;
  }

  callerAt(address: Address, reader?: DependencyTracker): SearchingCaller {
    reader?.dependOn(address);
    reader?.dependOn(SYNC_KEY);
    return this.accounts.rows.valueAt(this.accounts.rowOf(address)).caller;
  }

  namespace(name: string, reader: DependencyTracker): Namespace | undefined {
    reader.dependOn(name);
    reader.dependOn(SYNC_KEY);
    return this.#store.synced ? this.#store.namespaces.get(name) : undefined;
  }

  nodes(): Set<string> {
    return this.#store.pods.nodes();
  }

  close(): void {
    for (const timer of this.#timers) timer.cancel();
    this.accounts.closeAll();
  }

  #identify(address: Address): SearchingCaller {
    const holder = this.#holderOf(address);
    const pod = typeof holder === 'string' ? undefined : holder;
    this.#hasMetStranger ||= holder === 'unknown';
    return {
      nature: typeof holder === 'string' ? holder : 'pod',
      address,
      namespace: pod?.namespace ?? '',
      pod: pod?.name ?? '',
      workloadKind: pod?.workloadKind ?? '',
      workload: pod?.workload ?? '',
      searches: pod?.dnsConfig?.searches ?? NONE,
      ndots: (pod && ndotsOf(pod)) ?? 1,
    };
  }

  /** An address may go to a new pod before the old one's end is reported. While two claim it, neither is believed. */
  #holderOf(address: Address): Pod | 'host' | 'unknown' {
    const { pods, synced } = this.#store;
    const now = this.#runtime.clock.wallTime();
    const endOf = ({ endsAt }: Pod): number => (endsAt === 0 ? Infinity : endsAt * 1000 + LATE_END);
    const claiming = synced ? pods.at(address).filter((pod) => endOf(pod) > now) : [];
    const own = claiming.filter(({ hostNetwork }) => !hostNetwork);
    const staying = own.filter(({ endsAt }) => endsAt === 0);
    const [pod, rival] = staying.length > 0 ? staying : own;
    const end = Math.min(...claiming.map(endOf));
    if (end < Infinity) this.#endings.set(address, end);
    if (pod) return rival ? 'unknown' : pod;
    const isHost = claiming.length > 0 || (synced && pods.isHostAddress(address));
    return isHost || this.#ownAddresses.has(address) ? 'host' : 'unknown';
  }

  #endPods(): void {
    const { clock, versions } = this.#runtime;
    for (const [address, end] of this.#endings) {
      if (end > clock.wallTime()) continue;
      this.#endings.delete(address);
      versions.bump(address);
    }
  }

  /** A node gains addresses as it runs, such as its bridge's with its first pod. */
  #readInterfaces(): void {
    if (!this.#hasMetStranger) return;
    this.#hasMetStranger = false;
    const before = this.#ownAddresses;
    this.#ownAddresses = machineAddresses();
    for (const address of [...before, ...this.#ownAddresses]) {
      if (before.has(address) !== this.#ownAddresses.has(address)) this.#runtime.versions.bump(address);
    }
  }
}

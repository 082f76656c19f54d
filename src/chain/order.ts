/** Where a reply's content comes from. It decides what `cache` keeps and caps. */
export type Origin = 'upstream' | 'cache' | 'cluster' | 'local data' | 'directive' | 'server';

/** `read`: answers may depend on who asks, and how. `judged`: also on the address by which a host is known. */
export type ClientUse = 'ignored' | 'read' | 'judged';

/** What must be known of a directive without loading it. Each default is the safe one. */
export interface Traits {
  /** Of its replies. By default `directive`, which is neither kept nor capped. */
  readonly origin?: Origin;
  /**
   * `runs`: its lines hold no secret, and it reads files through `Block.files` alone. `omitted`: it is about
   * one process and shapes no answer. By default a node leaves its queries to the central servers.
   */
  readonly onNode?: 'runs' | 'omitted';
  /** By default what `configure` publishes as `CLIENT_USE`, or else `judged`. */
  readonly client?: ClientUse;
  /** It provides a `ZONE_SOURCE`. */
  readonly hasZones?: true;
  /**
   * It is configured once, with its lines from all blocks, and starts after them. Its steps and reporters join every
   * block. A relay hands its lines to nodes whatever becomes of their block.
   */
  readonly isServerWide?: true;
  /** A server-wide directive that runs with it, written or not. */
  readonly implies?: string;
}

const PROCESS: Traits = { onNode: 'omitted', client: 'ignored' };
const ANY_CLIENT: Traits = { onNode: 'runs', client: 'ignored' };
const BY_CLIENT: Traits = { onNode: 'runs', client: 'read' };

/**
 * The slots of the chain in the order in which a query meets them, whatever the Corefile's order. A plain
 * name is a directive with a folder of that name, at its place in CoreDNS. `NAME/…` is a second slot of it.
 */
const CHAIN = {
  root: PROCESS,
  metadata: BY_CLIENT,
  cancel: ANY_CLIENT,
  timeouts: PROCESS,
  multisocket: PROCESS,
  reload: PROCESS,
  nsid: ANY_CLIENT,
  bufsize: ANY_CLIENT,
  bind: PROCESS,
  debug: PROCESS,
  ready: PROCESS,
  health: PROCESS,
  prometheus: PROCESS,
  errors: ANY_CLIENT,
  log: ANY_CLIENT,
  dnstap: ANY_CLIENT,
  policy: { ...BY_CLIENT, isServerWide: true, implies: 'workloads' },
  workloads: { ...PROCESS, isServerWide: true },
  // Ahead of all that answers or rewrites, the walk sees each name and reply just as the client would.
  'autopath/walk': {},
  local: ANY_CLIENT,
  dns64: BY_CLIENT,
  any: ANY_CLIENT,
  chaos: ANY_CLIENT,
  loadbalance: ANY_CLIENT,
  rewrite: { onNode: 'runs' },
  autopath: BY_CLIENT,
  acl: { onNode: 'runs' },
  // Here it only caps the TTLs of the cluster's and of local data.
  cache: { ...ANY_CLIENT, origin: 'cache' },
  header: ANY_CLIENT,
  tls: PROCESS,
  minimal: ANY_CLIENT,
  // Behind `rewrite`, names are what they really are.
  'policy/replies': {},
  template: { onNode: 'runs', origin: 'local data' },
  transfer: { client: 'ignored' },
  hosts: { ...ANY_CLIENT, origin: 'local data' },
  multicluster: { ...ANY_CLIENT, origin: 'cluster' },
  k8s_gateway: { ...ANY_CLIENT, origin: 'cluster' },
  k8s_external: { ...ANY_CLIENT, origin: 'cluster', hasZones: true },
  kubernetes: { ...ANY_CLIENT, origin: 'cluster', hasZones: true },
  file: { ...ANY_CLIENT, origin: 'local data', hasZones: true },
  auto: { ...ANY_CLIENT, origin: 'local data', hasZones: true },
  loop: ANY_CLIENT,
  'policy/upstream': {},
  // Behind all data that is at hand, so that no kept reply can hide a change of it.
  'cache/store': {},
  alternate: { ...ANY_CLIENT, origin: 'upstream' },
  forward: { ...ANY_CLIENT, origin: 'upstream' },
  whoami: BY_CLIENT,
  view: { onNode: 'runs' },
} satisfies Record<string, Traits>;

export type Slot = keyof typeof CHAIN;

const TRAITS = new Map<string, Traits>(Object.entries(CHAIN));

export const SLOTS: readonly string[] = [...TRAITS.keys()];
/** Every directive that is built. */
export const CHAIN_ORDER: readonly string[] = SLOTS.filter((slot) => !slot.includes('/'));

export const isSlot = (name: string): name is Slot => TRAITS.has(name);
export const traitsOf = (directive: string): Traits => TRAITS.get(directive) ?? {};
/** Such data is at hand and may change, so it is never kept. */
export const isOwnData = (origin?: Origin): boolean => origin === 'cluster' || origin === 'local data';

import type { Cell } from '../../base/metrics.ts';
import type { Classifier } from '../../chain/client-class.ts';
import type { Observer } from '../../chain/exchange.ts';
import type { Host } from '../../chain/plugin.ts';
import { CLUSTERSET_ZONES, clusterZonesOf, UNTRACKED } from '../../cluster/view.ts';
import { namespaceLabelOf, type Workloads } from '../../cluster/workloads.ts';
import type { LowerName } from '../../wire/name.ts';
import type { Audit } from './audit.ts';
import { type StandingAt, standings } from './clients.ts';
import type { PolicyOptions } from './options.ts';
import { OutsideRules } from './outside.ts';
import { Rates } from './rates.ts';
import { Tenants } from './tenants.ts';
import { PodWait } from './waiting-room.ts';

export const PLUGIN = 'policy';

export type Reason = 'hidden' | 'forbidden' | 'rate' | 'unknown';

/** Further ones share a label. */
const MAX_NAMESPACES_COUNTED = 1000;

/** One `policy`, running: the parts that judge a query. */
export class Policy {
  readonly options: PolicyOptions;
  readonly workloads: Workloads;
  readonly clusterZones: readonly LowerName[];
  readonly standingAt: StandingAt;
  readonly tenants: Tenants | undefined;
  readonly outside: OutsideRules;
  readonly rates: Rates | undefined;
  readonly waitingRoom: PodWait;
  /** With it, nothing is refused. */
  readonly audit: Audit | undefined;
  readonly counters: Readonly<Record<Reason, Observer>>;

  constructor(options: PolicyOptions, workloads: Workloads, audit: Audit | undefined, host: Host) {
    const { tenants, shared, allow, deny, rates } = options;
    const standingAt = standings(options, workloads);
    this.options = options;
    this.workloads = workloads;
    this.clusterZones = [...clusterZonesOf(host), ...host.provided(CLUSTERSET_ZONES, 'server').flat()];
    this.standingAt = standingAt;
    this.tenants = tenants && new Tenants(tenants.label, shared, workloads, standingAt);
    this.outside = new OutsideRules(allow, deny, standingAt);
    this.rates = rates.length > 0 ? new Rates(rates, standingAt, host) : undefined;
    this.waitingRoom = new PodWait(host.clock, (address) => standingAt(address, UNTRACKED) !== 'unknown');
    this.audit = audit;

    const family = host.metrics.counter({
      name: 'truename_policy_denials_total',
      help: 'Queries that the policy refused, or would have refused without "audit".',
      labels: ['namespace', 'reason', 'action'],
    });
    const namespaces = new Set(Array.from(family.series(), ({ labelValues }) => labelValues[0]));
    const counter = (reason: Reason): Observer => {
      const cells = new Map<string, Cell>();
      return (exchange) => {
        const own = namespaceLabelOf(workloads.callerAt(exchange.clientAddress()));
        const namespace = namespaces.has(own) || namespaces.size < MAX_NAMESPACES_COUNTED ? own : '(other)';
        const cell = cells.get(namespace) ?? family.with(namespace, reason, audit ? 'audited' : 'refused');
        namespaces.add(namespace);
        cells.set(namespace, cell);
        cell.value++;
      };
    };
    this.counters = {
      hidden: counter('hidden'),
      forbidden: counter('forbidden'),
      rate: counter('rate'),
      unknown: counter('unknown'),
    };
  }

  readonly isKnown: Classifier<boolean> = ({ address }, reader) =>
    this.standingAt(address, reader) !== 'unknown';

  /** An audit notes a name as the chain answers it, so each namespace must get there once. */
  readonly byNamespace: Classifier<string> = ({ address }, reader) => {
    const standing = this.standingAt(address, reader);
    return typeof standing === 'string' ? `(${standing})` : standing.name;
  };
}

import { formatAddress } from '../../base/address.ts';
import type { Trail, Viewer } from '../../chain/trail.ts';
import { partsOf } from '../../cluster/names/name-parts.ts';
import { UNTRACKED } from '../../cluster/view.ts';
import { describeWorkload } from '../../cluster/workloads.ts';
import { closestZone, type LowerName, parentOf, ROOT } from '../../wire/name.ts';
import type { Objection } from './audit.ts';
import type { Home } from './clients.ts';
import { explainOutside, explainSight } from './explanations.ts';
import type { Line, RateLine, ZoneLine } from './options.ts';
import { PERMITTED } from './outside.ts';
import { PLUGIN, type Policy, type Reason } from './policy.ts';
import { WITHIN_RATE } from './rates.ts';
import { isApiServer, type Tenants } from './tenants.ts';

/** Thrown through every directive, so that nothing more is done for a client whose pod must be waited for. */
export const UNKNOWN_CLIENT = new Error('the client is not known');

/** The policy as it applies to one query and its lookups. The client is looked at only where it matters. */
export class Judgement implements Viewer {
  /** The last outside name that was refused. */
  forbidden: LowerName | undefined = undefined;
  readonly #policy: Policy;
  readonly #trail: Trail;
  /** By namespace. */
  #hidden: Map<string, boolean> | undefined = undefined;
  #counted: Reason[] | undefined = undefined;
  #isTransfer = false;

  constructor(policy: Policy, trail: Trail) {
    this.#policy = policy;
    this.#trail = trail;
  }

  /** @throws UNKNOWN_CLIENT */
  needClient(): void {
    if (!this.#trail.classify(this.#policy.isKnown)) this.#stopForUnknown();
  }

  /** A transfer's records are read after its reply has begun, when the query can no longer wait. @throws UNKNOWN_CLIENT */
  beginTransfer(): void {
    this.needClient();
    this.#isTransfer = true;
  }

  /** Charges the query unless it is over its client's rate. Tells whether it is to be refused. */
  exceedsRate(): boolean {
    const { rates, audit } = this.#policy;
    const trail = this.#trail;
    if (!rates) return false;
    const exceeded = trail.classify(rates.exceeded);
    if (exceeded === WITHIN_RATE) {
      if (!trail.dryRun) rates.charge(trail.clientAddress);
      trail.observe(rates.observer);
      return false;
    }
    const { rate, place } = rates.lines[exceeded] as RateLine;
    const cause = `over ${rate} queries a second, the rate at ${place}`;
    this.#refuse('rate', cause, { kind: 'rate', name: '' });
    return !audit;
  }

  hides(namespace: string, object: string): boolean {
    const { tenants } = this.#policy;
    if (!tenants) return false;
    if (isApiServer(namespace, object)) {
      if (object) this.#trail.explain?.(PLUGIN, 'everyone sees kubernetes.default');
      return false;
    }
    this.#hidden ??= new Map();
    const isHidden = this.#hidden.get(namespace) ?? this.#hidesNamespace(tenants, namespace);
    this.#hidden.set(namespace, isHidden);
    return isHidden;
  }

  /** By its form alone, so that the answer says nothing of what exists. */
  hidesName(name: LowerName): boolean {
    const zone = closestZone(name, this.#policy.clusterZones);
    if (zone === undefined) return false;
    const { kind, namespace, object } = partsOf(name, zone);
    return (kind === 'svc' || kind === 'pod') && namespace !== '' && this.hides(namespace, object);
  }

  mightHide(): void {
    if (this.#policy.tenants) this.needClient();
  }

  bars(name: LowerName): boolean {
    if (this.hidesName(name) || this.forbids(name)) return true;
    this.audit(name);
    return false;
  }

  /** For an outside name. @throws UNKNOWN_CLIENT */
  forbids(name: LowerName): boolean {
    const { outside, audit } = this.#policy;
    const trail = this.#trail;
    const rules = outside.rulesFor(name);
    const verdict = rules.classifier ? trail.classify(rules.classifier) : PERMITTED;
    if (verdict === undefined) return this.#stopForUnknown();
    if (trail.explain && outside.lines.length > 0)
      trail.explain(PLUGIN, explainOutside(this.#policy, name, trail));
    if (verdict === PERMITTED || audit) return false;
    this.forbidden = name;
    this.#refuse('forbidden', this.#causeOf(verdict));
    return true;
  }

  /** In an audit, for an outside name that exists. One that does not gets NXDOMAIN with any `allow` line or none. */
  audit(name: LowerName): void {
    const { outside, audit, standingAt, waitingRoom, byNamespace } = this.#policy;
    const trail = this.#trail;
    if (!audit || trail.dryRun) return;
    const rules = outside.rulesFor(name);
    const note = (): void => {
      const home = standingAt(trail.clientAddress, UNTRACKED);
      if (typeof home === 'string') return;
      const verdict = rules.verdictFor(home);
      const isDenied = outside.isDenial(verdict);
      const own = rules.allowing.filter(({ subject }) => subject.takes(home.name, home.object));
      const listed = closestZone(
        name,
        own.flatMap(({ zones }) => zones),
      );
      if (!isDenied) audit.needs(home.name, listed && parentOf(listed) !== ROOT ? listed : name);
      if (verdict === PERMITTED) return;
      const zone = closestZone(name, (outside.lines[verdict] as ZoneLine).zones);
      this.#refuse(
        'forbidden',
        this.#causeOf(verdict),
        isDenied ? { kind: 'denied', name: zone as string } : undefined,
        name,
      );
    };
    if (trail.classify(byNamespace) !== '(unknown)') note();
    else {
      // A Job may ask once, before its pod is reported.
      trail.doNotStore();
      void Promise.resolve(waitingRoom.wait(trail.clientAddress)).then(note);
    }
  }

  #causeOf(verdict: number): string {
    const { outside } = this.#policy;
    const { place } = outside.lines[verdict] as ZoneLine;
    return outside.isDenial(verdict)
      ? `forbidden by the deny line at ${place}`
      : `not covered by the allow line at ${place}`;
  }

  #hidesNamespace(tenants: Tenants, namespace: string): boolean {
    const { options, audit } = this.#policy;
    const trail = this.#trail;
    const target: Home = tenants.homeNamed(namespace, trail);
    const sight = tenants.sharing(target) ? true : trail.classify(tenants.sightOf(target));
    const isHidden = sight !== true && sight !== namespace;
    if (this.#isTransfer) return isHidden && !audit;
    if (sight === undefined) return this.#stopForUnknown();
    trail.explain?.(PLUGIN, explainSight(this.#policy, target, isHidden, trail));
    // Most namespaces that a search path makes up do not exist, and then nothing was kept from the client.
    if (isHidden && target.object) {
      const cause = `hidden by the tenants line at ${(options.tenants as Line).place}`;
      this.#refuse('hidden', cause, { kind: 'hidden', name: namespace });
    }
    return isHidden && !audit;
  }

  #stopForUnknown(): false {
    if (!this.#policy.audit) throw UNKNOWN_CLIENT;
    this.#trail.explain?.(
      PLUGIN,
      'no pod is known at this address; without "audit" the query would wait for one',
    );
    this.#count('unknown');
    return false;
  }

  /** Counts it, and leaves the cause for the operator alone. */
  #refuse(reason: Reason, cause: string, objection?: Pick<Objection, 'kind' | 'name'>, name?: string): void {
    const { audit, workloads, byNamespace } = this.#policy;
    const trail = this.#trail;
    this.#count(reason);
    if (!audit) trail.remark = cause;
    if (!audit || trail.dryRun) return;
    trail.classify(byNamespace);
    const caller = workloads.callerAt(trail.clientAddress);
    const { namespace } = caller;
    if (objection && namespace) audit.object({ ...objection, namespace, cause });
    const who = namespace ? `${describeWorkload(caller)} in ${namespace}` : formatAddress(caller.address);
    const what = reason === 'hidden' ? `the namespace ${objection?.name}` : (name ?? 'queries');
    audit.log(`${who} would be refused ${what}: ${cause}`);
  }

  #count(reason: Reason): void {
    this.#counted ??= [];
    if (this.#counted.includes(reason)) return;
    this.#counted.push(reason);
    this.#trail.observe(this.#policy.counters[reason]);
  }
}

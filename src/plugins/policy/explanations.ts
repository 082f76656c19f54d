import { inPrefix } from '../../base/address.ts';
import type { Trail } from '../../chain/trail.ts';
import { UNTRACKED } from '../../cluster/view.ts';
import { describeWorkload } from '../../cluster/workloads.ts';
import type { LowerName } from '../../wire/name.ts';
import type { Home } from './clients.ts';
import { cite, type Line, type ZoneLine } from './options.ts';
import { PERMITTED } from './outside.ts';
import type { Policy } from './policy.ts';
import { WITHIN_RATE } from './rates.ts';
import type { Tenants } from './tenants.ts';

/** The words of `truename explain`. None of this runs for an ordinary query. */

const EXEMPT = 'the client is exempt';
const unlessAudit = ({ audit }: Policy): string => (audit ? '; but "audit" refuses nothing' : '');

export function explainClient(policy: Policy, trail: Trail): string {
  const { workloads, options, rates } = policy;
  const address = trail.clientAddress;
  const caller = workloads.callerAt(address);
  if (caller.nature === 'host') return "the client is on a node's own network, and so exempt";
  const rate = rates?.lines[rates.lineFor(address)];
  const state =
    rates?.exceeded(trail.client(), { ...UNTRACKED, explain: undefined }) === WITHIN_RATE ? 'within' : 'over';
  const pace = rate ? `; it is ${state} ${cite(rate)}` : '';
  if (caller.nature === 'pod')
    return `the client is the pod ${caller.namespace}/${caller.pod} of ${describeWorkload(caller)}${pace}`;
  if (!workloads.isSynced) return `the pods have not been read yet${pace}`;
  const exempt = options.exempt.find(({ prefix }) => inPrefix(address, prefix));
  return exempt
    ? `${cite(exempt)} exempts the client`
    : `no single pod is known at the client's address${pace}`;
}

export function explainSight(policy: Policy, target: Home, isHidden: boolean, trail: Trail): string {
  const tenants = policy.tenants as Tenants;
  const line = cite(policy.options.tenants as Line);
  const sharing = tenants.sharing(target);
  if (sharing) return `${cite(sharing)} shows the namespace ${target.name} to everyone`;
  const own = policy.standingAt(trail.clientAddress, UNTRACKED);
  if (typeof own === 'string') return `${EXEMPT}, and sees the namespace ${target.name}`;
  const seeing = tenants.sharing(own);
  if (seeing) return `${cite(seeing)} lets ${own.name} see every namespace`;
  if (own.name === target.name) return `under ${line}, the namespace ${own.name} sees itself`;
  const describe = (home: Home): string =>
    `${home.name} (${home.object ? tenants.valueOf(home) || 'no tenant' : 'no such namespace'})`;
  return isHidden
    ? `${line} hides ${describe(target)} from ${describe(own)}, so its names look missing${unlessAudit(policy)}`
    : `${line} shows ${describe(target)} to ${describe(own)}`;
}

export function explainOutside(policy: Policy, name: LowerName, trail: Trail): string {
  const { outside } = policy;
  const rules = outside.rulesFor(name);
  const own = policy.standingAt(trail.clientAddress, UNTRACKED);
  if (own === 'exempt') return `${EXEMPT}, and may ask for ${name}`;
  if (own === 'unknown') return `everyone may ask for ${name}`;
  const verdict = rules.verdictFor(own);
  if (verdict === PERMITTED) {
    const allowing = rules.allowing.find(({ subject }) => subject.takes(own.name, own.object));
    return allowing
      ? `${cite(allowing)} lets ${own.name} ask for ${name}`
      : `no line keeps ${own.name} from asking for ${name}`;
  }
  const line = cite(outside.lines[verdict] as ZoneLine);
  return outside.isDenial(verdict)
    ? `${line} forbids ${own.name} to ask for ${name}${unlessAudit(policy)}`
    : `${line} limits ${own.name} to its allowed zones, and none holds ${name}${unlessAudit(policy)}`;
}

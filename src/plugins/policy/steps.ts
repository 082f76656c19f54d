import { formatAddress } from '../../base/address.ts';
import { andThen } from '../../chain/maybe-async.ts';
import type { Middleware } from '../../chain/plugin.ts';
import type { Query } from '../../chain/query.ts';
import { extendedError, failure, makeReply, type Reply } from '../../chain/reply.ts';
import type { Handler, Trail } from '../../chain/trail.ts';
import { isReverse } from '../../cluster/names/name-parts.ts';
import { ExtendedError, Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { closestZone, lowerCase, type Name } from '../../wire/name.ts';
import { readSoa, targetOf } from '../../wire/records.ts';
import { explainClient } from './explanations.ts';
import { Judgement, UNKNOWN_CLIENT } from './judgement.ts';
import { PLUGIN, type Policy } from './policy.ts';

const BLOCKED = extendedError(ExtendedError.BLOCKED, 'forbidden by policy');
const FORBIDDEN = makeReply(PLUGIN, { rcode: Rcode.NXDOMAIN, recursionAvailable: true, options: [BLOCKED] });
const MISSING = makeReply(PLUGIN, { rcode: Rcode.NXDOMAIN, recursionAvailable: true });
const OVER_RATE = makeReply(PLUGIN, {
  rcode: Rcode.REFUSED,
  options: [extendedError(ExtendedError.PROHIBITED, 'over the rate that the policy allows')],
});

type Pending = Reply | Promise<Reply>;

/** Every chain begins with the gate, and a lookup or an inner server keeps its viewer. */
const judgementOf = (trail: Trail): Judgement => trail.viewer as Judgement;

function fixed(reply: Reply, trail: Trail): Reply {
  trail.dependOnConfiguration();
  return reply;
}

/** An alias gives its own record whatever becomes of its target, but the end of a chain decides (RFC 6604 §3). */
function withForbiddenEnd(reply: Reply, { forbidden }: Judgement): Reply {
  const last = forbidden && reply.answer.at(-1);
  if (!last || last.type !== RecordType.CNAME || lowerCase(targetOf(last) as Name) !== forbidden)
    return reply;
  return { ...reply, rcode: Rcode.NXDOMAIN, options: [BLOCKED] };
}

/** Ahead of all that answers: meters the client, and runs the query again if its pod had to be waited for. */
export function gate(policy: Policy): Middleware {
  function giveUp(trail: Trail): Reply {
    trail.remark = 'no pod is known at the address';
    trail.observe(policy.counters.unknown);
    const reason = `no pod is known at ${formatAddress(trail.clientAddress)}, and the policy needs to know who asks`;
    trail.explain?.(PLUGIN, reason);
    return failure(PLUGIN, Rcode.SERVFAIL, ExtendedError.NOT_READY, reason);
  }

  function run(next: Handler, query: Query, trail: Trail, mayWait: boolean): Pending {
    const judgement = judgementOf(trail);
    const { observers } = trail.dependencies;
    const observed = observers.length;
    const recover = (error: unknown): Pending => {
      if (error !== UNKNOWN_CLIENT) throw error;
      trail.doNotStore();
      // What the first run counted, the second counts again.
      observers.length = observed;
      trail.viewer = new Judgement(policy, trail);
      const waiting = mayWait && !trail.dryRun && policy.waitingRoom.wait(trail.clientAddress);
      return andThen(waiting, (isKnown) => (isKnown ? run(next, query, trail, false) : giveUp(trail)));
    };
    try {
      const isTransfer = query.type === RecordType.AXFR || query.type === RecordType.IXFR;
      if (isTransfer && policy.tenants) judgement.beginTransfer();
      const reply = next(query, trail);
      return reply instanceof Promise
        ? reply.then((late) => withForbiddenEnd(late, judgement), recover)
        : withForbiddenEnd(reply, judgement);
    } catch (error) {
      return recover(error);
    }
  }

  return (next) => (query, trail) => {
    if (trail.viewer) return next(query, trail);
    const judgement = new Judgement(policy, trail);
    trail.viewer = judgement;
    trail.explain?.(PLUGIN, explainClient(policy, trail));
    return judgement.exceedsRate() ? fixed(OVER_RATE, trail) : run(next, query, trail, true);
  };
}

function* without<T>(items: Iterable<T>, isLeftOut: (item: T) => boolean): Iterable<T> {
  for (const item of items) if (!isLeftOut(item)) yield item;
}

/** The cluster's own records are made without what is hidden. Anyone else's may still mention it. */
function concealed(policy: Policy, query: Query, reply: Reply, trail: Trail): Reply {
  const judgement = judgementOf(trail);
  const tells = (record: ResourceRecord): boolean =>
    [record.name, targetOf(record)].some((name) => name && judgement.hidesName(lowerCase(name)));
  if (reply.transfer) {
    // The target of a visible ExternalName is its owner's text, and says nothing of what exists.
    const ownerTells = (record: ResourceRecord): boolean =>
      record.type === RecordType.CNAME ? judgement.hidesName(lowerCase(record.name)) : tells(record);
    return { ...reply, transfer: without(reply.transfer, ownerTells) };
  }
  if (reply.answer.some(tells)) return fixed(MISSING, trail);
  // An upstream that serves this cluster too would otherwise deny a missing address in another way than a hidden one.
  const soa = reply.rcode === Rcode.NXDOMAIN && isReverse(query.name) ? reply.authority[0] : undefined;
  const primary = soa?.type === RecordType.SOA ? lowerCase(readSoa(soa.data).primary) : undefined;
  if (primary?.startsWith('ns.dns.') && closestZone(primary, policy.clusterZones))
    return fixed(MISSING, trail);
  if (!reply.authority.some(tells) && !reply.additional.some(tells)) return reply;
  return {
    ...reply,
    authority: [...without(reply.authority, tells)],
    additional: [...without(reply.additional, tells)],
  };
}

/** Behind `rewrite`: judges the outside names that local data answers, and keeps hidden names out of every reply. */
export function replyGuard(policy: Policy): Middleware {
  function guard(query: Query, reply: Reply, trail: Trail): Reply {
    const judgement = judgementOf(trail);
    if (reply.origin === 'local data' && closestZone(query.name, policy.clusterZones) === undefined) {
      if (judgement.forbids(query.name)) return fixed(FORBIDDEN, trail);
      if (reply.rcode !== Rcode.NXDOMAIN) judgement.audit(query.name);
    }
    if (!policy.tenants) return reply;
    const isOwn = reply.origin === 'cluster';
    // A hidden address makes an unknown client wait, so a missing one must too.
    if (isReverse(query.name) && !(isOwn && reply.rcode === Rcode.NOERROR)) judgement.needClient();
    return isOwn || reply.plugin === PLUGIN ? reply : concealed(policy, query, reply, trail);
  }
  return (next) => (query, trail) => andThen(next(query, trail), (reply) => guard(query, reply, trail));
}

/** Ahead of `cache` and `forward`, so that no packet about a forbidden name leaves. */
export function upstreamGuard(policy: Policy): Middleware {
  return (next) => (query, trail) => {
    const judgement = judgementOf(trail);
    if (judgement.hidesName(query.name)) return fixed(MISSING, trail);
    if (judgement.forbids(query.name)) return fixed(FORBIDDEN, trail);
    if (!policy.audit) return next(query, trail);
    return andThen(next(query, trail), (reply) => {
      if (reply.rcode !== Rcode.NXDOMAIN) judgement.audit(query.name);
      return reply;
    });
  };
}

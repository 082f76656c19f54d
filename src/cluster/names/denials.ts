import { andThen } from '../../chain/maybe-async.ts';
import { failure, type Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { ExtendedError, Rcode } from '../../wire/constants.ts';
import type { Confirmed } from '../confirmation.ts';
import type { ClusterView } from '../view.ts';
import type { Authority } from './authority.ts';
import { type LookupResult, MISSING, missing } from './lookup-result.ts';

/** A missing name that the source could not be asked about in time. */
const UNCONFIRMED: LookupResult = missing();
/** The same, where there is reason to think that the store is behind. */
export const DOUBTFUL: LookupResult = missing();

const DENIALS = { absent: MISSING, unconfirmed: UNCONFIRMED, doubtful: DOUBTFUL } as const;
const RESULTS: Readonly<Record<Confirmed['outcome'], string>> = {
  found: 'has the name, which the watch had yet to deliver',
  absent: 'confirmed that the name does not exist',
  unconfirmed: 'could not be had in time, so the denial is unconfirmed and lasts 1 s',
  doubtful: 'could not be had in time, and the watch may be late, so the name is not denied',
};

/** Puts a result's unconfirmed name, if it has one, to the source. */
export function settle(
  result: LookupResult,
  cluster: Pick<ClusterView, 'confirm'>,
  trail: Trail,
  plugin: string,
): LookupResult | Promise<LookupResult> {
  const { unconfirmed } = result;
  const pending = unconfirmed && cluster.confirm(unconfirmed, trail);
  if (!pending) return result;
  trail.doNotStore();
  return andThen(pending, (confirmed) => {
    trail.explain?.(plugin, `a fresh read of the Service's slices ${RESULTS[confirmed.outcome]}`);
    return confirmed.outcome === 'found'
      ? unconfirmed.answerWith(confirmed.found)
      : DENIALS[confirmed.outcome];
  });
}

function withheld(plugin: string): Reply {
  const reason = "the API server is slow to list the Service's endpoints, so the name may exist";
  return failure(plugin, Rcode.SERVFAIL, ExtendedError.NO_REACHABLE_AUTHORITY, reason);
}

/** The reply to a settled result that has no records. */
export function deny(
  result: LookupResult,
  authority: Authority,
  trail: Trail,
  nameExists: boolean = result.exists,
): Reply {
  if (result === DOUBTFUL) return withheld(authority.plugin);
  return (result === UNCONFIRMED ? authority.brief : authority).denial(nameExists, trail);
}

/** For a doubtful name that fell through: a later directive may answer it, but cannot know that it is missing. */
export function withholdDenial(reply: Reply | Promise<Reply>, plugin: string): Reply | Promise<Reply> {
  return andThen(reply, (later) => (later.rcode === Rcode.NXDOMAIN ? withheld(plugin) : later));
}

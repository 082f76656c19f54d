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

const FINDINGS = { absent: MISSING, unconfirmed: UNCONFIRMED, doubtful: DOUBTFUL } as const;
const RESULTS: Readonly<Record<Confirmed['outcome'], string>> = {
  found: 'has the name, which the watch had yet to deliver',
  absent: 'confirmed that the name does not exist',
  unconfirmed: 'could not be had in time, so the denial is unconfirmed and lasts 1 s',
  doubtful: 'could not be had in time, and the watch may be late, so the name is not denied',
};

/** Puts a finding's doubt, if it has one, to the source. */
export function settle(
  finding: LookupResult,
  cluster: Pick<ClusterView, 'confirm'>,
  trail: Trail,
  plugin: string,
): LookupResult | Promise<LookupResult> {
  const { doubt } = finding;
  const pending = doubt && cluster.confirm(doubt, trail.explain !== undefined);
  if (!pending) return finding;
  trail.doNotStore();
  return andThen(pending, (verdict) => {
    trail.explain?.(plugin, `a fresh read of the Service's slices ${RESULTS[verdict.outcome]}`);
    return verdict.outcome === 'found' ? doubt.answerWith(verdict.found) : FINDINGS[verdict.outcome];
  });
}

function withheld(plugin: string): Reply {
  const reason = "the API server is slow to list the Service's endpoints, so the name may exist";
  return failure(plugin, Rcode.SERVFAIL, ExtendedError.NO_REACHABLE_AUTHORITY, reason);
}

/** The reply to a settled finding that has no records. */
export function deny(
  finding: LookupResult,
  authority: Authority,
  trail: Trail,
  nameExists: boolean = finding.exists,
): Reply {
  if (finding === DOUBTFUL) return withheld(authority.plugin);
  return (finding === UNCONFIRMED ? authority.brief : authority).denial(nameExists, trail);
}

/** For a doubtful name that fell through: a later directive may answer it, but cannot know that it is missing. */
export function withholdDenial(reply: Reply | Promise<Reply>, plugin: string): Reply | Promise<Reply> {
  return andThen(reply, (later) => (later.rcode === Rcode.NXDOMAIN ? withheld(plugin) : later));
}

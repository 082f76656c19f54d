import { type Random, shuffled } from '../base/random.ts';
import type { Policy } from './settings.ts';
import type { Upstream } from './upstream.ts';

export type Arrange = (upstreams: readonly Upstream[]) => readonly Upstream[];

const isDoubted = (upstream: Upstream): boolean => upstream.health.doubted;

/** Where any upstream may come first, one that has just missed a query can wait at the back. */
function doubtedLast(upstreams: Upstream[]): Upstream[] {
  if (!upstreams.some(isDoubted)) return upstreams;
  return upstreams.sort((left, right) => Number(isDoubted(left)) - Number(isDoubted(right)));
}

/** Puts upstreams in the order in which one query tries them. */
export function arrangeBy(policy: Policy, random: Random): Arrange {
  let round = 0;
  return (upstreams) => {
    if (policy === 'sequential' || upstreams.length === 1) return upstreams;
    if (policy === 'random') return doubtedLast(shuffled(upstreams, random));
    const first = round++ % upstreams.length;
    return doubtedLast([...upstreams.slice(first), ...upstreams.slice(0, first)]);
  };
}

import { type Random, shuffled } from '../../base/random.ts';
import type { LowerName } from '../../wire/name.ts';
import type { UpstreamPolicy } from '../settings.ts';
import type { Upstream } from './upstream.ts';

export type Arrange = (upstreams: readonly Upstream[], zone: LowerName) => readonly Upstream[];

/** Where any upstream may come first, one that has just missed a query can wait at the back, and one that loops behind it. */
function suspectsLast(upstreams: Upstream[], zone: LowerName): Upstream[] {
  const rank = (upstream: Upstream): number =>
    upstream.loopsFor(zone) ? 2 : Number(upstream.health.doubted);
  return upstreams.some(rank) ? upstreams.sort((left, right) => rank(left) - rank(right)) : upstreams;
}

/** Puts upstreams in the order in which one query tries them. Under `sequential` none can stand in for another. */
export function arrangeBy(policy: UpstreamPolicy, random: Random): Arrange {
  let round = 0;
  return (upstreams, zone) => {
    if (policy === 'sequential' || upstreams.length === 1) return upstreams;
    if (policy === 'random') return suspectsLast(shuffled(upstreams, random), zone);
    const first = round++ % upstreams.length;
    return suspectsLast([...upstreams.slice(first), ...upstreams.slice(0, first)], zone);
  };
}

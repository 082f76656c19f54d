import { incrementing } from '../../chain/exchange.ts';
import { andThen } from '../../chain/maybe-async.ts';
import type { Configure, Host, Middleware } from '../../chain/plugin.ts';
import { completeSearch } from '../../chain/search-path.ts';
import type { Handler } from '../../chain/trail.ts';
import { expectArgs, lastOne, readOptions, readZones } from '../../corefile/arguments.ts';
import { Rcode } from '../../wire/constants.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';
import { readSource, type SearchSource } from './sources.ts';

/** The name as asked is tried before the client is looked at, so a name that exists has one reply for all. */
function autopath(host: Host, zones: readonly LowerName[], source: SearchSource): Middleware {
  const successes = host.metrics.counter({
    name: 'coredns_autopath_success_total',
    help: 'Queries that were answered from a later place in the search path.',
    labels: ['server'],
  });
  return (next) => (query, trail) => {
    // Nobody searches for an alias's target, or for a later name of a search.
    if (trail.isLookup || closestZone(query.name, zones) === undefined) return next(query, trail);
    return andThen(next(query, trail), (asAsked) => {
      // With an answer, the name exists and it is an alias's target that is missing.
      const isMissing = asAsked.rcode === Rcode.NXDOMAIN && asAsked.answer.length === 0;
      const domains = isMissing ? source(query.name, trail) : undefined;
      if (!domains) return asAsked;
      const resolve: Handler = (later) => trail.lookUp(later, 'quiet');
      const walk = { plugin: 'autopath', domains, resolve, acceptsNoData: true };
      return andThen(completeSearch(walk, query, trail), (completed) => {
        if (!completed) return asAsked;
        trail.observe(incrementing(successes.with(trail.route.server)));
        return completed;
      });
    });
  };
}

export const configure: Configure = async (directives, block) => {
  const directive = lastOne(directives);
  const args = expectArgs(directive, 1, Infinity, 'autopath [ZONES...] RESOLV-CONF|@kubernetes');
  readOptions(directive, {});
  const zones = readZones(directive, args.slice(0, -1), block.zones);
  // As in CoreDNS, the cluster's search paths win over a later line's file.
  const usesPods =
    block.directives.includes('kubernetes') &&
    directives.findLast(({ args }) => args.at(-1)?.startsWith('@'))?.args.at(-1) === '@kubernetes';
  const openSource = await readSource(directive, usesPods ? '@kubernetes' : (args.at(-1) as string), block);
  return (host) => {
    const source = openSource(host);
    if (source) host.use(autopath(host, zones, source), 'autopath/walk');
  };
};

import { UPSTREAM_RULES } from '../../chain/capabilities.ts';
import { isOwnData, traitsOf } from '../../chain/order.ts';
import type { Block, Configure } from '../../chain/plugin.ts';
import { onlyOne } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { IS_CUT_OFF } from '../../upstream/status.ts';
import { Cache } from './cache.ts';
import { CACHE_INSPECTION, inspect } from './inspection.ts';
import { countQueries, reportContents } from './metrics.ts';
import { readCacheOptions } from './options.ts';
import { budgetFor, MemoryBudget } from './partition.ts';
import { CachePolicy } from './policy.ts';
import { CacheStore } from './store.ts';
import { capLocalTtls } from './ttl-cap.ts';

/** Entries outlive a reload as long as the block stands for the same place, upstreams and rules. */
function identityOf(block: Block, own: readonly Directive[]): string {
  const { bindAddresses, view, root } = block.settings;
  const directives = [own, block.facts(UPSTREAM_RULES)];
  return JSON.stringify([block.keys, bindAddresses, view?.name, root, directives], (field, value) =>
    field === 'file' || field === 'line' ? undefined : value,
  );
}

export const configure: Configure = (directives, block) => {
  const options = readCacheOptions(onlyOne(directives), block);
  return async (host) => {
    const { budget } = await host.share('cache budget', () => ({
      budget: new MemoryBudget(budgetFor()),
      close(): void {},
    }));
    const store = await host.share(
      `cache ${identityOf(block, directives)}`,
      ({ versions }) => new CacheStore(options, budget, versions),
    );
    const policy = new CachePolicy(store, options, host.clock);
    const countersOf = countQueries(host, options.zones);
    reportContents(host, options.zones, store, budget);
    host.provide(CACHE_INSPECTION, inspect(options.zones, store, host.clock));

    if (block.directives.some((name) => isOwnData(traitsOf(name).origin))) host.use(capLocalTtls(options));
    host.use((next) => {
      const [isCutOff = (): boolean => false] = host.provided(IS_CUT_OFF);
      const cache = new Cache(next, { options, policy, runtime: host, countersOf, isCutOff });
      return (query, trail) => cache.handle(query, trail);
    }, 'cache/store');
  };
};

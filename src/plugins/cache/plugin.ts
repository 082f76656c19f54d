import { UPSTREAM_RULES } from '../../chain/capabilities.ts';
import { isOwnData, traitsOf } from '../../chain/order.ts';
import type { Block, Configure, Host } from '../../chain/plugin.ts';
import { onlyOne } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { IS_CUT_OFF } from '../../upstream/status.ts';
import { Cache } from './cache.ts';
import { CACHE_INSPECTION, inspect } from './inspection.ts';
import { countQueries, reportContents } from './metrics.ts';
import { readCacheOptions } from './options.ts';
import { budgetFor, MemoryBudget } from './partition.ts';
import { CachePolicy } from './policy.ts';
import { SavedAnswers } from './saved-answers.ts';
import { CacheStore } from './store.ts';
import { capLocalTtls } from './ttl-cap.ts';

const wordsOf = ({ name, args, options }: Directive): unknown[] => [name, args, options.map(wordsOf)];

/**
 * Entries outlive a reload or a restart as long as the block stands for the same place, upstreams and rules.
 * Saved state holds a hash of this, so it is made of the Corefile's own words.
 */
function identityOf(block: Block, own: readonly Directive[]): string {
  const { bindAddresses, view, root } = block.settings;
  return JSON.stringify([
    block.keys.map(({ scheme, zone, port }) => [scheme, zone, port]),
    bindAddresses,
    view?.name ?? '',
    block.directives.includes('root') ? root : '',
    [...own, ...block.facts(UPSTREAM_RULES).flat()].map(wordsOf),
  ]);
}

async function savedAnswersOf(host: Host): Promise<SavedAnswers | undefined> {
  const { state } = host;
  if (!state) return undefined;
  const saved = await host.share('saved answers', (runtime) => SavedAnswers.open(state, runtime));
  host.onServing(() => void saved.serving.add(host));
  host.onStop(() => void saved.serving.delete(host));
  return saved;
}

export const configure: Configure = (directives, block) => {
  const options = readCacheOptions(onlyOne(directives), block);
  return async (host) => {
    const { budget } = await host.share('cache budget', () => ({
      budget: new MemoryBudget(budgetFor()),
      close(): void {},
    }));
    const saved = await savedAnswersOf(host);
    const identity = identityOf(block, directives);
    const store = await host.share(`cache ${identity}`, async ({ versions }) => {
      const opened = new CacheStore(options, budget, versions);
      await saved?.attach(identity, opened, options);
      return opened;
    });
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

import { isLoopback } from '../base/address.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import { type Directive, wordsOf } from '../corefile/directive.ts';
import type { BlockPlan } from '../server/block-plan.ts';
import type { ListenerPlan } from '../server/listener-plan.ts';
import type { Plan } from '../server/plan.ts';
import type { LowerName } from '../wire/name.ts';
import { formatOffer, MAX_OFFER_CHARACTERS, type Offer, type OfferedBlock } from './offer.ts';
import { portable, portableServerWide, RESOLV_CONF, withhold } from './portable.ts';

/** Room for what withholding adds. */
const RESERVE = 256 << 10;

const hasKubernetes = ({ routes }: ListenerPlan): boolean =>
  routes.some(({ block }) => block.directives.some(({ name }) => name === 'kubernetes'));

/** The listener that pods reach through the central Service. Undefined if the Corefile leaves that open. */
export function centralListener({ listeners }: Plan): ListenerPlan | undefined {
  const preferences: ((listener: ListenerPlan) => boolean)[] = [
    ({ host }) => !isLoopback(host),
    ({ port }) => port === 53,
    hasKubernetes,
  ];
  const [first, ...others] = preferences.reduce(
    (choices, isBetter) => (choices.some(isBetter) ? choices.filter(isBetter) : choices),
    listeners.filter(({ scheme }) => scheme === 'dns'),
  );
  const placesOf = ({ routes }: ListenerPlan): string =>
    routes.map(({ key }) => `${key.file}:${key.line} ${key.zone}`).join();
  return first && others.every((other) => placesOf(other) === placesOf(first)) ? first : undefined;
}

const accessOf = ({ options }: Directive): string =>
  options
    .filter(({ name }) => name === 'endpoint' || name === 'kubeconfig')
    .flatMap(wordsOf)
    .join(' ');

/** If all `kubernetes` lines name one API server, it is taken for the relay's. Otherwise only the pod's own is. */
export function namesSeveralClusters(blocks: readonly ServerBlock[]): boolean {
  const lines = blocks.flatMap(({ directives }) => directives.filter(({ name }) => name === 'kubernetes'));
  return new Set(lines.map(accessOf)).size > 1;
}

/** Takes in files until the offer is full. */
class FileBudget {
  readonly files = new Map<string, string>();
  #left: number;

  constructor(characters: number) {
    this.#left = characters;
  }

  /** Tells whether all the files of that directive fit. */
  admit(block: BlockPlan, name: string): boolean {
    const served = [...(block.files.get(name)?.served.values() ?? [])].flatMap((texts) => [...texts]);
    const added = [...new Map(served)].filter(([path]) => path !== RESOLV_CONF && !this.files.has(path));
    if (added.length === 0) return true;
    if (added.some(([, text]) => text.length > this.#left)) return false;
    const size = JSON.stringify(added).length;
    if (size > this.#left) return false;
    this.#left -= size;
    for (const [path, text] of added) this.files.set(path, text);
    return true;
  }
}

/** What nodes are told of a running plan. The plan must have kept the text of its data files. */
export function makeOffer(plan: Plan): Offer {
  const serverWide = portableServerWide(plan.serverWide.directives);
  return serverWide.length > 0
    ? { ...offerBlocks(plan, JSON.stringify(serverWide).length), serverWide }
    : offerBlocks(plan, 0);
}

/** `taken` characters of the offer are not for the blocks. */
function offerBlocks(plan: Plan, taken: number): Offer {
  const listener = centralListener(plan);
  if (!listener) return { absent: "the relay's Corefile does not show which of its listeners pods ask" };
  const isSeveral = namesSeveralClusters(plan.blocks.map(({ source }) => source));
  const zones = new Map<BlockPlan, LowerName[]>();
  for (const { key, block } of listener.routes) zones.set(block, [...(zones.get(block) ?? []), key.zone]);

  const offered = [...zones].map(([planned, own]): [BlockPlan, OfferedBlock] => {
    const { file, line } = planned.source;
    // What the central servers ignore, a node ignores too.
    const directives = planned.directives.filter(({ name }) => plan.slots.includes(name));
    const whole = { file, line, zones: own, root: planned.settings.root, directives, withheld: [] };
    const ofThisCluster = withhold(whole, (directive) =>
      isSeveral && directive.name === 'kubernetes' && accessOf(directive) !== ''
        ? 'it may read another cluster than the relay does'
        : undefined,
    );
    return [planned, portable(ofThisCluster)];
  });
  const budget = new FileBudget(
    MAX_OFFER_CHARACTERS - RESERVE - taken - JSON.stringify(offered.map(([, block]) => block)).length,
  );
  const blocks = offered.map(([planned, block]) =>
    withhold(block, ({ name }) => {
      if (planned.files.get(name)?.lacksContent) return 'the relay cannot load one of its files';
      return budget.admit(planned, name) ? undefined : 'its files are too large to hand over';
    }),
  );
  const judgesClient = [...zones.keys(), plan.serverWide].some(({ clientUses }) =>
    clientUses.some((use) => use !== 'ignored'),
  );
  const offer = { blocks, files: Object.fromEntries(budget.files), judgesClient };
  return formatOffer(offer).length + taken <= MAX_OFFER_CHARACTERS
    ? offer
    : { absent: `the relay's Corefile has more than ${MAX_OFFER_CHARACTERS} characters` };
}

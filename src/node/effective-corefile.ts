import { createHash } from 'node:crypto';
import { parseAddress } from '../base/address.ts';
import type { Classifier } from '../chain/client-class.ts';
import type { Corefile, ServerBlock } from '../corefile/corefile.ts';
import { type Directive, describeProblem } from '../corefile/directive.ts';
import { closestZoneExcept } from '../corefile/zones.ts';
import type { Offer } from '../relay/offer.ts';
import { portableServerWide, zonesIn } from '../relay/portable.ts';
import { type LowerName, ROOT } from '../wire/name.ts';
import { type Adapted, adaptCorefile, makeDirective, named, zonesOf } from './adapt-corefile.ts';
import { asCentral, type Gap, type RelayedSettings, relayedBlocks } from './relayed-blocks.ts';

/** The inner server that asks the central servers, with no cache. */
export const CENTRAL = 'central servers';

export interface EffectiveSettings extends RelayedSettings {
  readonly hasRelay: boolean;
}

/** What a relay has said of the central Corefile. */
export interface Received {
  readonly offer: Offer;
  readonly digest: string;
}

/** All that a node runs: its template's blocks, the central Corefile behind them, and a way to the central servers. */
export interface EffectiveCorefile extends Corefile, Pick<Adapted, 'forwardedDomain' | 'centralServers'> {
  /** For each block of the template that sends names to the central servers, the test for those names. */
  readonly handOvers: ReadonlyMap<ServerBlock, (name: LowerName) => boolean>;
  /** For each block of the central Corefile. */
  readonly gaps: ReadonlyMap<ServerBlock, readonly Gap[]>;
  /** Why the names that are handed over all go to the central servers. Undefined if their Corefile runs here. */
  readonly absence: string | undefined;
  /** The central servers would judge the node in place of the pod, if they were simply asked. */
  readonly judgesClient: boolean;
  /** The central servers exempt a node from their `policy`, so it must never ask them for a pod. */
  readonly hasPolicy: boolean;
  /**
   * A process on the host's network asks a `-localip` from that very address. The central servers know it by
   * one of the node's, and only the way there decides which.
   */
  readonly isOnHost: Classifier<boolean>;
  /** The template does nothing with any name but to hand it over. */
  readonly handsOverAll: boolean;
}

/** They leave an answer as it is. */
const NEUTRAL: ReadonlySet<string> = new Set([
  ...['bind', 'health', 'ready', 'prometheus', 'errors', 'log', 'debug', 'reload', 'multisocket', 'timeouts'],
  ...['cache', 'loop', 'loadbalance'],
  // The central servers have these too.
  ...['workloads', 'policy'],
]);

const exceptionsOf = ({ options }: Directive): LowerName[] =>
  zonesIn(options.filter(({ name }) => name === 'except').flatMap(({ args }) => args));

/** As in `forward`, the first line that takes a name decides. */
function handOverOf(block: ServerBlock, centralLines: Adapted['centralLines']): (name: LowerName) => boolean {
  const rules = named(block, 'forward').map((line) => ({
    from: zonesIn(line.args.slice(0, 1)),
    except: exceptionsOf(line),
    isCentral: centralLines.has(line),
  }));
  return (name) =>
    rules.find(({ from, except }) => closestZoneExcept(name, from, except))?.isCentral ?? false;
}

/** It keeps the options of the template's own line, such as `force_tcp`. */
function centralBlock({ blocks, centralLines, centralServers }: Adapted): ServerBlock {
  const [model] = centralLines;
  const { file, line } = model ?? (blocks[0] as ServerBlock);
  const forward = {
    ...makeDirective({ file, line }, ['forward', '.', ...centralServers]),
    options: model?.options.filter(({ name }) => name !== 'except') ?? [],
  };
  return {
    file,
    line,
    keys: [{ file, line, scheme: 'dns', zone: ROOT, port: 53 }],
    directives: [forward],
    inner: CENTRAL,
  };
}

/** The central Corefile's server-wide lines join the first block, and take the place of the template's own. */
function withServerWide(template: Corefile, lines: readonly Directive[]): Corefile {
  if (lines.length === 0) return template;
  const isReplaced = ({ name }: Directive): boolean => lines.some((line) => line.name === name);
  const warnings = template.blocks
    .flatMap(({ directives }) => directives.filter(isReplaced))
    .map((line) =>
      describeProblem(line, "it has no effect, since the central Corefile's counts", 'remove it'),
    );
  const blocks = template.blocks.map((block, index) => ({
    ...block,
    directives: [...block.directives.filter((line) => !isReplaced(line)), ...(index === 0 ? lines : [])],
  }));
  return { ...template, blocks, warnings: [...template.warnings, ...warnings] };
}

/**
 * The one place that decides what a node runs, for `node`, `check` and `doctor`. It reads nothing but its arguments.
 * @throws if the offer is malformed.
 */
export function effectiveCorefile(
  written: Corefile,
  received: Received | undefined,
  settings: EffectiveSettings,
): EffectiveCorefile {
  const serverWide = portableServerWide(received?.offer.serverWide).map(asCentral);
  const template = withServerWide(written, serverWide);
  const adapted = adaptCorefile(template.blocks, settings);
  const { blocks, centralLines, centralServers, forwardedDomain } = adapted;
  const handing = blocks.filter(
    (block) => settings.hasRelay && block.directives.some((line) => centralLines.has(line)),
  );
  const { offer } = (handing.length > 0 && received) || {
    offer: { absent: 'no relay has handed over the central Corefile yet' },
  };
  const digest = handing.length + serverWide.length > 0 ? received?.digest : undefined;
  const relayed = 'absent' in offer ? [] : relayedBlocks(offer, settings);
  const asksCentral = handing.length > 0 || blocks.some((block) => named(block, 'kubernetes').length > 0);
  const [firstLine] = centralLines;
  const warnings = [...template.warnings];
  if (firstLine && centralServers.length === 0) {
    const remedy = 'let -upstreamsvc name a Service whose address is not in -localip, or give -fallback';
    warnings.push(
      describeProblem(firstLine, 'the only known way to the central servers leads back to this node', remedy),
    );
  }
  const localAddresses = settings.localAddresses.map((text) => parseAddress(text));
  const isNeutral = (line: Directive): boolean =>
    NEUTRAL.has(line.name) ||
    (centralLines.has(line) && line.args[0] === '.' && exceptionsOf(line).length === 0);
  return {
    errors: template.errors,
    source: template.source,
    savedFiles: template.savedFiles,
    warnings,
    hash: digest ? createHash('sha512').update(`${template.hash} ${digest}`).digest('hex') : template.hash,
    blocks: [
      ...blocks,
      ...relayed.map(({ block }) => block),
      ...(asksCentral && centralServers.length > 0 ? [centralBlock(adapted)] : []),
    ],
    handOvers: new Map(handing.map((block) => [block, handOverOf(block, centralLines)])),
    gaps: new Map(relayed.map(({ block, gaps }) => [block, gaps])),
    absence: 'absent' in offer ? offer.absent : undefined,
    judgesClient: !('absent' in offer) && offer.judgesClient,
    hasPolicy: serverWide.some(({ name }) => name === 'policy'),
    isOnHost: ({ address }) => localAddresses.includes(address),
    handsOverAll:
      handing.length === blocks.length &&
      blocks.some((block) => zonesOf(block).includes(ROOT)) &&
      blocks.every(({ directives }) => directives.every(isNeutral)),
    centralServers,
    forwardedDomain,
  };
}

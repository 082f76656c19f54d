import type { NodeStatus } from '../admin/node-status.ts';
import { parseHostPort } from '../base/address.ts';
import type { Place } from '../corefile/directive.ts';
import { zonesIn } from '../relay/portable.ts';
import { closestZone, type LowerName } from '../wire/name.ts';
import { named, zonesOf } from './adapt-corefile.ts';
import { bypassedLines, subjectsOf } from './bypassed-lines.ts';
import type { EffectiveCorefile, EffectiveSettings, Received } from './effective-corefile.ts';
import { relayedBlocks } from './relayed-blocks.ts';

const MAX_MENTIONED = 200;

const placeOf = ({ file, line }: Place): string => `${file}:${line}`;

/** What `doctor` and `check` tell of a node's Corefile. */
export function describeNode(
  corefile: EffectiveCorefile,
  received: Received | undefined,
  settings: EffectiveSettings,
): Omit<NodeStatus, 'isBehind'> {
  const { blocks, handOvers, gaps, centralServers, absence } = corefile;
  const template = blocks.filter(({ inner }) => !inner);
  // A template with its own `kubernetes` runs none of the central Corefile, and is still held against it.
  const offer = received?.offer;
  const central = !offer || 'absent' in offer ? [] : relayedBlocks(offer, settings).map(({ block }) => block);
  const zones: Record<LowerName, boolean> = {};
  for (const block of template) {
    const words = named(block, 'forward').flatMap(({ args, options }) => [
      args[0] ?? '',
      ...options.flatMap((option) => (option.name === 'except' ? option.args : [])),
    ]);
    const own = zonesOf(block);
    // A block with its own `kubernetes` means to answer as the central servers do.
    const isCentral = (zone: LowerName): boolean =>
      handOvers.get(block)?.(zone) ?? named(block, 'kubernetes').length > 0;
    for (const zone of zonesIn(words)) if (closestZone(zone, own)) zones[zone] ??= isCentral(zone);
    for (const zone of own) zones[zone] = isCentral(zone);
  }
  const mentioned = [...central, ...template].flatMap((block) => [
    ...zonesOf(block),
    ...block.directives.flatMap((line) => subjectsOf(line) ?? []),
  ]);
  return {
    central: centralServers.flatMap((server) => parseHostPort(server.replace(/^dns:\/\//, ''), 53) ?? []),
    absence: handOvers.size > 0 ? absence : undefined,
    bypassed: bypassedLines(corefile, central).map(({ line, zone, by }) => {
      const instead = by ? `the block at ${placeOf(by)} answers them` : 'no block of the template takes them';
      return `${placeOf(line)}: "${line.name}" does not apply to names in ${zone} on this node, since ${instead}`;
    }),
    leftToCentral: [...new Set([...gaps.values()].flat().map((gap) => `${placeOf(gap)}: ${gap.reason}`))],
    mentioned: [...new Set(mentioned)].slice(0, MAX_MENTIONED),
    zones,
  };
}

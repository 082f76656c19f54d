import type { Block } from '../../chain/plugin.ts';
import { inZone, isReverse } from '../../cluster/names/name-parts.ts';
import {
  firstArg,
  readFallthrough,
  readInteger,
  readOptions,
  readZones,
  switchOn,
} from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';
import { closestZone, type LowerName, parseLowerName, ROOT } from '../../wire/name.ts';

export const PLUGIN = 'k8s_external';

export interface ExternalOptions {
  readonly zones: readonly LowerName[];
  /** The first forward zone, which PTR records point into. */
  readonly primaryZone: LowerName;
  /** The labels that the name server's and the mailbox's names lie under. */
  apex: string;
  ttl: number;
  headless: boolean;
  fallthrough: readonly LowerName[];
}

export function readExternalOptions(directive: Directive, block: Block): ExternalOptions {
  const zones = readZones(directive, directive.args, block.zones);
  const forwardZone = zones.find((zone) => !isReverse(zone));
  if (!block.directives.includes('kubernetes')) {
    throw new CorefileError(directive, 'it has no cluster to read', 'add "kubernetes" to this block');
  }
  if (!forwardZone) block.warn(directive, 'it has no forward zone', 'add the zone that the names lie in');
  const options: ExternalOptions = {
    zones,
    primaryZone: forwardZone ?? zones[0] ?? ROOT,
    apex: 'dns',
    ttl: 5,
    headless: false,
    fallthrough: [],
  };
  readOptions(directive, {
    apex(line) {
      const apex = firstArg(line, 'apex LABEL').toLowerCase();
      const fits = zones.every((zone) => parseLowerName(inZone(`hostmaster.${apex}`, zone)));
      if (fits && /^[\w.-]+$/.test(apex)) options.apex = apex;
      else block.warn(line, `no name can be made of ${JSON.stringify(apex)}`, 'give a label such as dns');
    },
    ttl(line) {
      options.ttl = readInteger(line, firstArg(line, 'ttl SECONDS'), 0, 3600);
    },
    headless(line) {
      options.headless = switchOn(line);
    },
    fallthrough(line) {
      options.fallthrough = readFallthrough(line);
    },
  });
  const takesAll = block.zones.every((zone) => closestZone(zone, zones) !== undefined);
  if (takesAll && options.fallthrough.length === 0 && block.directives.includes('forward')) {
    block.warn(
      directive,
      'it answers every name of the block, so none reaches "forward"',
      'name its zones or add "fallthrough"',
    );
  }
  return options;
}

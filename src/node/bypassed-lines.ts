import { isOwnData, traitsOf } from '../chain/order.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import { type Directive, wordsOf } from '../corefile/directive.ts';
import { zonesIn } from '../relay/portable.ts';
import { closestZone, isWithin, type LowerName } from '../wire/name.ts';
import { named, zonesOf } from './adapt-corefile.ts';
import type { EffectiveCorefile } from './effective-corefile.ts';

/** A line of the central Corefile that pods of this node never meet, for some of its names. */
export interface BypassedLine {
  readonly line: Directive;
  readonly zone: LowerName;
  /** The block of the template that answers those names in its place, if any does. */
  readonly by: ServerBlock | undefined;
}

/** For each directive that decides an answer, where its zones begin among its arguments. */
const FIRST_ZONE: Readonly<Record<string, number>> = {
  ...{
    kubernetes: 0,
    k8s_external: 0,
    k8s_gateway: 0,
    multicluster: 0,
    auto: 0,
    acl: 0,
    file: 1,
    hosts: 1,
    template: 2,
  },
  ...Object.fromEntries(
    ['view', 'dns64', 'local', 'any', 'header', 'whoami'].map((name) => [name, Infinity]),
  ),
};

/** The names that a `rewrite` takes lie in this zone, as far as its text shows. */
function rewrittenZones(args: readonly string[]): LowerName[] {
  const [field, ...rest] = args.filter((word, index) => index > 0 || !['stop', 'continue'].includes(word));
  if (!['name', 'ttl', 'rcode'].includes(field ?? '')) return [];
  const [matcher = '', from = ''] = /^(?:exact|prefix|suffix|substring|regex)$/.test(rest[0] ?? '')
    ? rest
    : ['exact', ...rest];
  if (matcher === 'exact') return zonesIn([from]);
  const end = matcher === 'regex' ? from.replace(/\\\./g, '.').replace(/\.?\??\$?$/, '') : from;
  return matcher === 'regex' || matcher === 'suffix' ? zonesIn(/\.([\w.-]+)$/.exec(end)?.slice(1) ?? []) : [];
}

/** The zones and names that a line says it is about. None stands for its whole block, and undefined for no answer. */
export function subjectsOf({ name, args, options }: Directive): LowerName[] | undefined {
  if (name === 'rewrite') return rewrittenZones(args);
  if (name === 'forward') return zonesIn(args.slice(0, 1));
  const inline = options.filter((option) => /^[\d:]/.test(option.name)).flatMap((option) => option.args);
  // The default file is the pod's own, which holds nothing that an operator wrote.
  if (name === 'hosts' && ['/dev/null', undefined].includes(args[0]) && inline.length > 0)
    return zonesIn(inline);
  if (Object.hasOwn(FIRST_ZONE, name)) return zonesIn(args.slice(FIRST_ZONE[name]));
  return isOwnData(traitsOf(name).origin) ? [] : undefined;
}

export function bypassedLines(
  { blocks, handOvers }: EffectiveCorefile,
  central: readonly ServerBlock[],
): BypassedLine[] {
  const template = new Map(
    blocks.flatMap((block) => (block.inner ? [] : zonesOf(block).map((zone) => [zone, block] as const))),
  );
  // Limits on a `forward` change no answer.
  const meaningOf = (line: Directive): string =>
    (line.name === 'forward' ? line.args.slice(1) : wordsOf(line)).join(' ');

  function* bypassesOf(line: Directive, block: ServerBlock): Generator<BypassedLine> {
    const subjects = subjectsOf(line);
    if (!subjects) return;
    const own = zonesOf(block);
    const zones = [
      ...subjects.filter((zone) => closestZone(zone, own)),
      ...own.filter((zone) => subjects.length === 0 || subjects.some((subject) => isWithin(zone, subject))),
    ];
    for (const zone of zones) {
      const by = template.get(closestZone(zone, [...template.keys()]) as LowerName);
      const isTwin = by && named(by, line.name).some((twin) => meaningOf(twin) === meaningOf(line));
      if (!isTwin && !(by && handOvers.get(by)?.(zone))) return yield { line, zone, by };
    }
  }
  return central.flatMap((block) => block.directives.flatMap((line) => [...bypassesOf(line, block)]));
}

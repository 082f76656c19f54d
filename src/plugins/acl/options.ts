import { type Prefix, parsePrefix, unmapped } from '../../base/address.ts';
import type { Block } from '../../chain/plugin.ts';
import { badValue, readChoice, readEach, readMnemonic, readZones } from '../../corefile/arguments.ts';
import { CorefileError, type Directive, type Place, warnAbout } from '../../corefile/directive.ts';
import { typeNames } from '../../wire/mnemonics.ts';
import type { LowerName } from '../../wire/name.ts';

export type AclAction = 'allow' | 'block' | 'filter' | 'drop';

export interface AclPolicy {
  readonly place: Place;
  readonly action: AclAction;
  /** Undefined means every type. */
  readonly types: ReadonlySet<number> | undefined;
  /** Undefined means every client. */
  readonly sources: readonly Prefix[] | undefined;
}

export interface AccessList {
  readonly zones: readonly LowerName[];
  readonly policies: readonly AclPolicy[];
}

const USAGE = 'write it as "ACTION [type TYPES] [net SOURCES]"';
const MAPPED_PREFIX_BITS = 96;

export function readAccessList(directive: Directive, isLast: boolean, block: Block): AccessList {
  const zones = readZones(directive, directive.args, block.zones);
  const policies = readEach(directive.options, readPolicy);
  const catchAll = policies.findIndex(({ types, sources }) => !types && !sources);
  const unreachable = catchAll >= 0 ? directive.options[catchAll + 1] : undefined;
  if (unreachable) block.warn(unreachable, 'the rule before this one takes every query', 'move this one up');
  if (policies.every(({ action }) => action === 'allow') && isLast) {
    block.warn(directive, 'a query that matches no rule is allowed too', 'end the list with "block"');
  }
  return { zones, policies };
}

function readPolicy(line: Directive): AclPolicy {
  const action = readChoice(line, line.name.toLowerCase(), ['allow', 'block', 'filter', 'drop']);
  if (line.options.length > 0) throw new CorefileError(line, 'a rule takes no braces', USAGE);
  const { type = ['*'], net = ['*'] } = readSections(line);
  const types = type
    .filter((word) => word !== '*')
    .map((word) => readMnemonic(line, word, typeNames, 'a record type such as A, or *'));
  const sources = net.filter((word) => word !== '*').map((word) => readSource(line, word));
  const wholeFamilies = new Set(
    sources.filter(({ bits }) => bits === 0).map(({ address }) => address.length),
  );
  return {
    place: line,
    action,
    types: type.includes('*') ? undefined : new Set(types),
    sources: net.includes('*') || wholeFamilies.size === 2 ? undefined : sources,
  };
}

function readSections(line: Directive): { type?: string[]; net?: string[] } {
  const sections: { type?: string[]; net?: string[] } = {};
  let current: string[] | undefined;
  for (const word of line.args) {
    const keyword = word.toLowerCase();
    if (keyword === 'type' || keyword === 'net') {
      current = sections[keyword] ?? [];
      sections[keyword] = current;
    } else if (current?.includes('*')) {
      warnAbout(line, `${JSON.stringify(word)} has no effect after *`, 'remove one of them');
    } else if (current) {
      current.push(word);
    } else {
      throw new CorefileError(line, `${JSON.stringify(word)} follows neither "type" nor "net"`, USAGE);
    }
  }
  const [empty] = Object.entries(sections).find(([, words]) => words.length === 0) ?? [];
  if (empty) throw new CorefileError(line, `nothing follows "${empty}"`, USAGE);
  return sections;
}

function readSource(line: Directive, text: string): Prefix {
  const prefix = parsePrefix(text);
  if (!prefix) throw badValue(line, text, 'an address, a CIDR prefix or *');
  // Clients never appear in IPv4-mapped form, so such a rule would otherwise match nobody.
  const address = unmapped(prefix.address);
  const isMapped = address !== prefix.address && prefix.bits >= MAPPED_PREFIX_BITS;
  return isMapped ? { address, bits: prefix.bits - MAPPED_PREFIX_BITS } : prefix;
}

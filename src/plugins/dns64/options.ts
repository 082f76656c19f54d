import { type Prefix, parsePrefix } from '../../base/address.ts';
import { allAsOne, badValue, expectArgs, onlyArg, readOptions, switchOn } from '../../corefile/arguments.ts';
import { type Directive, warnAbout } from '../../corefile/directive.ts';
import { quoted } from '../../corefile/problems.ts';

export interface Dns64Options {
  prefix: Prefix;
  translateAll: boolean;
  allowIpv4: boolean;
}

/** RFC 6052 §2.1 and §2.2. */
const WELL_KNOWN_PREFIX = '64:ff9b::/96';
const PREFIX_LENGTHS = [32, 40, 48, 56, 64, 96];

function readPrefix(line: Directive, text: string): Prefix {
  const prefix = parsePrefix(text);
  if (prefix?.address.length === 16 && PREFIX_LENGTHS.includes(prefix.bits)) return prefix;
  if (prefix?.address.length === 16 && [72, 80, 88].includes(prefix.bits)) {
    warnAbout(line, `RFC 6052 defines no prefix of length ${prefix.bits}`, 'check what the gateway expects');
    return prefix;
  }
  throw badValue(
    line,
    text,
    `an IPv6 prefix of length ${PREFIX_LENGTHS.join(', ')}, such as ${WELL_KNOWN_PREFIX}`,
  );
}

/** After a prefix on the directive's own line, CoreDNS reads no option but `prefix`. */
function optionsOf(directive: Directive): readonly Directive[] {
  if (expectArgs(directive, 0, 1, 'dns64 [PREFIX]').length === 0) return directive.options;
  const isPrefix = ({ name }: Directive): boolean => name === 'prefix';
  for (const line of directive.options.filter((option) => !isPrefix(option))) {
    const problem = `${quoted(line.name)} has no effect after a prefix on the line of "dns64"`;
    warnAbout(line, problem, 'move that into the braces, as "prefix PREFIX"');
  }
  return [{ ...directive, name: 'prefix', options: [] }, ...directive.options.filter(isPrefix)];
}

export function readDns64Options(directives: readonly Directive[]): Dns64Options {
  const lines = directives.map((directive) => ({ ...directive, args: [], options: optionsOf(directive) }));
  const options = { prefix: parsePrefix(WELL_KNOWN_PREFIX) as Prefix, translateAll: false, allowIpv4: false };
  readOptions(allAsOne(lines), {
    prefix(line) {
      options.prefix = readPrefix(line, onlyArg(line, 'prefix PREFIX'));
    },
    translate_all(line) {
      options.translateAll = switchOn(line);
    },
    allow_ipv4(line) {
      options.allowIpv4 = switchOn(line);
    },
  });
  return options;
}

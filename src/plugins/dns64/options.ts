import { type Prefix, parsePrefix } from '../../base/address.ts';
import { badValue, expectArgs, onlyArg, readOptions, switchOn } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';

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
  throw badValue(
    line,
    text,
    `an IPv6 prefix of length ${PREFIX_LENGTHS.join(', ')}, such as ${WELL_KNOWN_PREFIX}`,
  );
}

export function readDns64Options(directive: Directive): Dns64Options {
  const [prefix = WELL_KNOWN_PREFIX] = expectArgs(directive, 0, 1, 'dns64 [PREFIX]');
  const options = { prefix: readPrefix(directive, prefix), translateAll: false, allowIpv4: false };
  readOptions(directive, {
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

import { parseAddress } from '../base/address.ts';
import { ROOT } from '../wire/name.ts';
import type { ServerKey } from './corefile.ts';
import type { Place } from './directive.ts';
import { type Problems, quoted } from './problems.ts';
import { oddityOf, parseZones, SCHEME, ZONE_REMEDY } from './zones.ts';

const TLS_PORT = 853;

/**
 * Reads `[scheme://]zone[:port]`. A CIDR prefix gives several keys, and a faulty word none. As in CoreDNS,
 * what is neither a known scheme nor a number after the last colon is a part of the zone's name.
 */
export function readKey(word: string, place: Place, defaultPort: number, problems: Problems): ServerKey[] {
  const refuse = (problem: string, remedy: string): [] => {
    problems.fail(place, `the key ${quoted(word)} ${problem}`, remedy);
    return [];
  };
  const scheme = SCHEME.exec(word)?.[1]?.toLowerCase() ?? 'dns';
  if (scheme !== 'dns' && scheme !== 'tls') {
    return refuse(`needs ${scheme}://, which is not supported`, 'serve it over dns:// or tls://');
  }
  const rest = word.replace(SCHEME, '');
  const [, zoneText = rest, portText] = /^(.*):([+-]?\d+|)$/s.exec(rest) ?? [];
  const port = Number(portText ?? (scheme === 'tls' ? TLS_PORT : defaultPort));
  if (portText === '' || port < 0 || port > 0xffff) {
    return refuse('has no valid port', 'give a number from 0 to 65535 after the colon');
  }

  const zones = zoneText === '' ? [ROOT] : parseZones(zoneText);
  if (!zones) {
    return refuse('has no valid zone', /[{}]/.test(word) ? 'put white space around braces' : ZONE_REMEDY);
  }
  const oddity = oddityOf(word, zones);
  if (oddity) {
    problems.warn(place, `the key ${quoted(word)} ${oddity.problem}`, oddity.remedy);
  } else if (parseAddress(zoneText)) {
    const remedy = 'use "bind" to listen on an address, or a CIDR prefix for its reverse zone';
    problems.warn(place, `the key ${quoted(word)} is read as a domain name`, remedy);
  }
  return zones.map((zone) => ({ file: place.file, line: place.line, scheme, zone, port }));
}

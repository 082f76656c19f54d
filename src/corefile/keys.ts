import { parseAddress, parsePrefix } from '../base/address.ts';
import { ROOT } from '../wire/name.ts';
import type { ServerKey } from './corefile.ts';
import type { Place } from './directive.ts';
import { type Problems, quoted } from './problems.ts';
import { parseZones } from './zones.ts';

const TLS_PORT = 853;
const UNSUPPORTED_SCHEMES: readonly string[] = ['grpc', 'https', 'https3', 'quic'];

/** Reads `[scheme://]zone[:port]`. A CIDR prefix gives several keys, and a faulty word none. */
export function readKey(word: string, place: Place, defaultPort: number, problems: Problems): ServerKey[] {
  const refuse = (problem: string, remedy: string): [] => {
    problems.fail(place, `the key ${quoted(word)} ${problem}`, remedy);
    return [];
  };
  const [, scheme = 'dns', rest = ''] = /^(?:([a-z0-9]+):\/\/)?(.*)$/s.exec(word.toLowerCase()) ?? [];
  if (scheme !== 'dns' && scheme !== 'tls') {
    return UNSUPPORTED_SCHEMES.includes(scheme)
      ? refuse(`needs ${scheme}://, which is not supported`, 'serve it over dns:// or tls://')
      : refuse('has an unknown scheme', 'use dns:// or tls://');
  }
  if (/[{}]/.test(rest)) return refuse('holds a brace', 'put white space around braces');

  const [, zoneText = rest, portText] = parsePrefix(rest) ? [] : (/^(.*):([^:/]*)$/s.exec(rest) ?? []);
  if (portText !== undefined && !(/^\d{1,5}$/.test(portText) && Number(portText) <= 0xffff)) {
    return refuse('has no valid port', 'give a number from 0 to 65535 after the colon');
  }
  const impliedPort = scheme === 'tls' ? TLS_PORT : defaultPort;
  const port = portText === undefined ? impliedPort : Number(portText);

  const zones = zoneText === '' ? [ROOT] : parseZones(zoneText);
  if (!zones || (zoneText.includes(':') && !zoneText.includes('/'))) {
    return refuse('has no valid zone', 'give a domain name or a CIDR prefix');
  }
  if (zoneText.includes(',')) {
    problems.warn(place, `the key ${quoted(word)} is read as one zone`, 'put a space after each comma');
  } else if (parseAddress(zoneText)) {
    const remedy = 'use "bind" to listen on an address, or a CIDR prefix for its reverse zone';
    problems.warn(place, `the key ${quoted(word)} is read as a domain name`, remedy);
  }
  return zones.map((zone) => ({ file: place.file, line: place.line, scheme, zone, port }));
}

import {
  type ByteString,
  joinBytes,
  toByteString,
  uint8Bytes,
  uint16Bytes,
  utf8Bytes,
} from '../../base/bytes.ts';
import { byAddress, byLocalAddress, byProtocol, type Classifier } from '../../chain/client-class.ts';
import type { Query } from '../../chain/query.ts';
import type { Trail } from '../../chain/trail.ts';
import { badValue } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';

/** The data of an option. Undefined makes the rule not match. */
export type OptionData = (query: Query, trail: Trail) => ByteString | undefined;

/** Leaves room for the question in an upstream's smallest EDNS buffer. */
const MAX_DATA_SIZE = 900;

const VARIABLES: ReadonlyMap<string, OptionData> = new Map<string, OptionData>([
  ['qname', (query) => utf8Bytes(query.name)],
  ['qtype', (query) => uint16Bytes(query.type)],
  ['client_ip', (_, trail) => trail.classify(byAddress)],
  ['client_port', (_, trail) => uint16Bytes(trail.client().port)],
  ['server_ip', (_, trail) => trail.classify(byLocalAddress)],
  ['server_port', (_, trail) => uint16Bytes(trail.client().localPort)],
  ['protocol', (_, trail) => utf8Bytes(trail.classify(byProtocol))],
]);

/** Text, `0x` and hex digits, a `{variable}` or a `{plugin/label}`. */
export function readLocalData(line: Directive, text: string): OptionData {
  if (text.startsWith('{') && text.endsWith('}')) return readVariable(line, text.slice(1, -1));
  const isHex = text.startsWith('0x');
  if (isHex && !/^0x(?:[\da-fA-F]{2})*$/.test(text)) throw badValue(line, text, 'pairs of hex digits');
  const data = isHex ? toByteString(Buffer.from(text.slice(2), 'hex')) : utf8Bytes(text);
  if (data.length > MAX_DATA_SIZE) throw badValue(line, text, `at most ${MAX_DATA_SIZE} octets`);
  return () => data;
}

function readVariable(line: Directive, name: string): OptionData {
  const variable = VARIABLES.get(name);
  if (variable) return variable;
  if (!/^[^/]+\/./.test(name)) {
    const known = [...VARIABLES.keys()].map((key) => `{${key}}`).join(', ');
    throw badValue(line, `{${name}}`, `one of ${known}, or a metadata label such as {view/name}`);
  }
  return (_, trail) => {
    const data = utf8Bytes(trail.label(name) ?? '');
    return data.length > 0 && data.length <= MAX_DATA_SIZE ? data : undefined;
  };
}

/** RFC 7871 §6: the address is cut to the prefix, and padded with zero bits to a whole octet. */
export function subnetData(ipv4Bits: number, ipv6Bits: number): OptionData {
  const bySubnet: Classifier<ByteString> = ({ address }) => {
    const [family, bits] = address.length === 4 ? [1, ipv4Bits] : [2, ipv6Bits];
    const octets = Array.from({ length: Math.ceil(bits / 8) }, (_, index) =>
      uint8Bytes(address.charCodeAt(index) & (0xff00 >> Math.min(bits - 8 * index, 8))),
    );
    return joinBytes(uint16Bytes(family), uint8Bytes(bits), uint8Bytes(0), ...octets);
  };
  return (_, trail) => trail.classify(bySubnet);
}

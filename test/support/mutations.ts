import { type ByteString, NO_BYTES } from '../../src/base/bytes.ts';
import type { Random } from '../../src/base/random.ts';
import { OptionCode } from '../../src/wire/constants.ts';
import { encodeMessage } from '../../src/wire/encode.ts';
import { makeQuery } from './dns-client.ts';
import { records } from './scripted-plugin.ts';

const COOKIE = { code: OptionCode.COOKIE, data: '12345678' as ByteString };
const TELLING_OCTETS = [0, 1, 12, 41, 63, 64, 0x80, 0xc0, 0xff];

const ORIGINALS: readonly Buffer[] = [
  makeQuery('web.shop.svc.cluster.local', 'A', { id: 1, edns: false }),
  makeQuery('_sql._tcp.db.shop.svc.cluster.local', 'SRV', { id: 2, dnssecOk: true }),
  makeQuery('6.0.1.10.in-addr.arpa', 'PTR', {
    id: 3,
    options: [COOKIE, { code: OptionCode.NSID, data: NO_BYTES }],
  }),
  makeQuery('10-1-0-6.shop.pod.cluster.local', 'AAAA', { id: 4, edns: 512 }),
  makeQuery('version.bind', 'TXT', { id: 5, class: 'CH' }),
  makeQuery(`${'a'.repeat(63)}.`.repeat(3), 'ANY', { id: 6 }),
  {
    ...makeQuery('example.org', 'IXFR', { id: 7 }),
    authority: records('example.org. SOA ns.example.org. root.example.org. 1 2 3 4 5'),
  },
  {
    ...makeQuery('www.example.org', 'MX', { id: 8 }),
    answer: records('www.example.org. MX 1 mail.example.org.'),
  },
].map(encodeMessage);

/** An honest query with a few octets changed, inserted, repeated or cut off. */
export function mutatedPacket(random: Random): Buffer {
  let bytes = [...(ORIGINALS[random.below(ORIGINALS.length)] as Buffer)];
  for (let changes = 1 + random.below(4); changes > 0; changes--) {
    const at = random.below(bytes.length + 1);
    const kind = random.below(10);
    if (kind < 3) bytes[at] = random.below(256);
    else if (kind < 5) bytes[at] = TELLING_OCTETS[random.below(TELLING_OCTETS.length)] as number;
    else if (kind < 7) bytes[at] = (bytes[at] ?? 0) ^ (1 << random.below(8));
    else if (kind === 7) bytes.splice(at, random.below(3), 0xc0, random.below(bytes.length + 1));
    else if (kind === 8) bytes = [...bytes, ...bytes.slice(at)];
    else bytes.length = at;
  }
  return Buffer.from(bytes);
}

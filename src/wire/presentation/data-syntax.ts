import { RecordType } from '../constants.ts';
import {
  BASE64,
  FINAL_TEXT,
  HEX,
  HOST_INFORMATION,
  hardwareAddress,
  IPV4,
  IPV6,
  NAME,
  SECONDS,
  TAG,
  TEXT,
  TEXTS,
  UINT8,
  UINT16,
  UINT32,
  unsigned,
} from './common-fields.ts';
import { ALGORITHM, HASHED_NAME, SALT, TIME, TYPE, TYPE_BITMAP } from './dnssec-fields.ts';
import type { Field } from './field.ts';
import { LOCATION } from './location.ts';
import { SERVICE_PARAMETERS } from './service-parameters.ts';

const CERTIFICATE_TYPE = unsigned(2, {
  PKIX: 1,
  SPKI: 2,
  PGP: 3,
  IPKIX: 4,
  ISPKI: 5,
  IPGP: 6,
  ACPKIX: 7,
  IACPKIX: 8,
  URI: 253,
  OID: 254,
});

const SYNTAXES: readonly (readonly [types: (keyof typeof RecordType)[], fields: Field[]])[] = [
  [['A'], [IPV4]],
  [['AAAA'], [IPV6]],
  [['NS', 'CNAME', 'DNAME', 'PTR', 'MD', 'MF', 'MB', 'MG', 'MR'], [NAME]],
  [['SOA'], [NAME, NAME, UINT32, SECONDS, SECONDS, SECONDS, SECONDS]],
  [
    ['MX', 'AFSDB', 'RT', 'KX'],
    [UINT16, NAME],
  ],
  [
    ['MINFO', 'RP'],
    [NAME, NAME],
  ],
  [['PX'], [UINT16, NAME, NAME]],
  [['TXT', 'SPF', 'X25', 'ISDN', 'AVC', 'NINFO', 'RESINFO'], [TEXTS]],
  [['HINFO'], [HOST_INFORMATION]],
  [['GPOS'], [TEXT, TEXT, TEXT]],
  [['SRV'], [UINT16, UINT16, UINT16, NAME]],
  [['NAPTR'], [UINT16, UINT16, TEXT, TEXT, TEXT, NAME]],
  [['CAA'], [UINT8, TAG, FINAL_TEXT]],
  [['URI'], [UINT16, UINT16, FINAL_TEXT]],
  [
    ['SVCB', 'HTTPS'],
    [UINT16, NAME, SERVICE_PARAMETERS],
  ],
  [['LOC'], [LOCATION]],
  [['SSHFP'], [UINT8, UINT8, HEX]],
  [
    ['TLSA', 'SMIMEA'],
    [UINT8, UINT8, UINT8, HEX],
  ],
  [['CERT'], [CERTIFICATE_TYPE, UINT16, ALGORITHM, BASE64]],
  [['DHCID', 'OPENPGPKEY'], [BASE64]],
  [['EUI48'], [hardwareAddress(6)]],
  [['EUI64'], [hardwareAddress(8)]],
  [
    ['DS', 'CDS', 'DLV', 'TA'],
    [UINT16, ALGORITHM, UINT8, HEX],
  ],
  [
    ['DNSKEY', 'CDNSKEY', 'KEY'],
    [UINT16, UINT8, ALGORITHM, BASE64],
  ],
  [
    ['RRSIG', 'SIG'],
    [TYPE, ALGORITHM, UINT8, SECONDS, TIME, TIME, UINT16, NAME, BASE64],
  ],
  [['NSEC'], [NAME, TYPE_BITMAP]],
  [['NSEC3'], [UINT8, UINT8, UINT16, SALT, HASHED_NAME, TYPE_BITMAP]],
  [['NSEC3PARAM'], [UINT8, UINT8, UINT16, SALT]],
  [['CSYNC'], [UINT32, UINT16, TYPE_BITMAP]],
  [['ZONEMD'], [UINT32, UINT8, UINT8, HEX]],
];

/** The fields of each type that has a text form here. Any other is written as in RFC 3597 §5. */
export const DATA_SYNTAX: ReadonlyMap<number, readonly Field[]> = new Map(
  SYNTAXES.flatMap(([types, fields]) => types.map((type) => [RecordType[type], fields] as const)),
);

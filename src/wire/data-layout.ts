import { RecordType } from './constants.ts';

/** A number stands for that many opaque octets, and `rest` for all that remain. */
export type LayoutField = number | 'name' | 'text' | 'rest';

export interface DataLayout {
  readonly fields: readonly LayoutField[];
  /** Only the types of RFC 1035 may be sent compressed (RFC 3597 §4). */
  readonly compressible: boolean;
}

const compressed = (...fields: LayoutField[]): DataLayout => ({ fields, compressible: true });
const uncompressed = (...fields: LayoutField[]): DataLayout => ({ fields, compressible: false });

/**
 * Where names lie in the data of each type that a sender may have compressed. A pointer means nothing
 * outside its message, so these are expanded on arrival. All other data is kept byte for byte.
 */
export const DATA_LAYOUTS: ReadonlyMap<number, DataLayout> = new Map([
  [RecordType.NS, compressed('name')],
  [RecordType.MD, compressed('name')],
  [RecordType.MF, compressed('name')],
  [RecordType.CNAME, compressed('name')],
  [RecordType.SOA, compressed('name', 'name', 20)],
  [RecordType.MB, compressed('name')],
  [RecordType.MG, compressed('name')],
  [RecordType.MR, compressed('name')],
  [RecordType.PTR, compressed('name')],
  [RecordType.MINFO, compressed('name', 'name')],
  [RecordType.MX, compressed(2, 'name')],
  [RecordType.RP, uncompressed('name', 'name')],
  [RecordType.AFSDB, uncompressed(2, 'name')],
  [RecordType.RT, uncompressed(2, 'name')],
  [RecordType.SIG, uncompressed(18, 'name', 'rest')],
  [RecordType.PX, uncompressed(2, 'name', 'name')],
  [RecordType.NXT, uncompressed('name', 'rest')],
  [RecordType.SRV, uncompressed(6, 'name')],
  [RecordType.NAPTR, uncompressed(4, 'text', 'text', 'text', 'name')],
  [RecordType.KX, uncompressed(2, 'name')],
  [RecordType.DNAME, uncompressed('name')],
]);

import type { ResourceRecord } from '../message.ts';
import { classNames, typeNames } from '../mnemonics.ts';
import { toHex } from './common-fields.ts';
import { DATA_SYNTAX } from './data-syntax.ts';
import { Octets } from './field.ts';

type TypedData = Pick<ResourceRecord, 'type' | 'data'>;

/** One line of a zone file, in printable ASCII: `www.example.org. 300 IN A 192.0.2.1`. */
export function formatRecord(record: ResourceRecord): string {
  const { name, ttl, type } = record;
  return `${name} ${ttl} ${classNames.format(record.class)} ${typeNames.format(type)} ${formatData(record)}`;
}

/** Never throws: data of an unknown type, or that breaks its type's form, is written as in RFC 3597 §5. */
export function formatData(record: TypedData): string {
  return formatTypedData(record) ?? `\\# ${record.data.length} ${toHex(record.data)}`.trimEnd();
}

/** Undefined unless the type has a text form and the data fits it. */
export function formatTypedData({ type, data }: TypedData): string | undefined {
  const octets = new Octets(data);
  try {
    const parts = DATA_SYNTAX.get(type)?.map((field) => field.format(octets));
    return octets.left === 0 ? parts?.join(' ').trimEnd() : undefined;
  } catch {
    return undefined;
  }
}

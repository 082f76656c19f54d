import type { ByteString } from '../../base/bytes.ts';
import { RecordClass, RecordType } from '../constants.ts';
import { DATA_LAYOUTS } from '../data-layout.ts';
import type { ResourceRecord } from '../message.ts';
import { classNames, typeNames } from '../mnemonics.ts';
import { type Name, ROOT } from '../name.ts';
import { isAddressType } from '../records.ts';
import { HEX } from './common-fields.ts';
import { DATA_SYNTAX } from './data-syntax.ts';
import { formatTypedData } from './format.ts';
import { Lexer } from './lexer.ts';
import { PresentationError, parseSeconds, parseUnsigned, UnusableRecordError, Words } from './words.ts';

/** What CoreDNS gives a lone record that states no TTL. */
const DEFAULT_TTL = 3600;
/** Leaves room in a message for the header, the question, the owner and the OPT record. */
const MAX_DATA_SIZE = 64_900;

export interface RecordDefaults {
  /** Completes relative names (the root). */
  readonly origin?: Name;
  /** For a record that states none (3600). */
  readonly ttl?: number;
}

/** What follows the owner. */
export interface RecordBody extends Pick<ResourceRecord, 'type' | 'class' | 'data'> {
  readonly ttl: number | undefined;
}

/**
 * Reads one record: `OWNER [TTL] [CLASS] TYPE DATA`.
 * @throws PresentationError
 */
export function parseRecord(
  text: string,
  { origin = ROOT, ttl = DEFAULT_TTL }: RecordDefaults = {},
  rest: 'refused' | 'ignored' = 'refused',
): ResourceRecord {
  const lexer = new Lexer(text);
  const words = new Words(lexer.next()?.words ?? [], origin);
  const name = words.takeName();
  const body = takeRecordBody(words);
  if (rest === 'refused' && lexer.next()) throw new PresentationError('there is more than one record');
  return { name, type: body.type, class: body.class, ttl: body.ttl ?? ttl, data: body.data };
}

/** The TTL and the class may come in either order (RFC 1035 §5.1). @throws PresentationError */
export function takeRecordBody(words: Words): RecordBody {
  let ttl = takeTtl(words);
  const recordClass = classNames.parse(words.peek() ?? '');
  if (recordClass !== undefined) words.take('a class');
  ttl ??= takeTtl(words);
  const type = words.takeAs('a record type', typeNames.parse);
  if (type === 0 || type === RecordType.OPT || (type >= 128 && type <= RecordType.ANY)) {
    throw new PresentationError(`type ${typeNames.format(type)} holds no data (RFC 6895 §3.1)`);
  }
  const data = (
    words.peek() === '\\#' ? takeGenericData(words, type) : takeTypedData(words, type)
  ) as ByteString;
  words.expectEnd();
  if (data.length > MAX_DATA_SIZE) {
    throw new PresentationError(`the data has ${data.length} octets, and the limit is ${MAX_DATA_SIZE}`);
  }
  return { type, class: recordClass ?? RecordClass.IN, ttl, data };
}

function takeTtl(words: Words): number | undefined {
  return /^\d/.test(words.peek() ?? '') ? words.takeAs('a TTL such as 3600 or 1h', parseSeconds) : undefined;
}

function takeTypedData(words: Words, type: number): string {
  const fields = DATA_SYNTAX.get(type);
  if (!fields)
    throw new UnusableRecordError(`write the data of type ${typeNames.format(type)} as "\\# LENGTH HEX"`);
  return fields.map((field) => field.parse(words)).join('');
}

function takeGenericData(words: Words, type: number): string {
  words.take('"\\#"');
  const size = words.takeAs('the length of the data', (word) => parseUnsigned(word, 0xffff));
  const data = (size === 0 ? '' : HEX.parse(words)) as ByteString;
  if (data.length !== size) throw new PresentationError(`the data has ${data.length} octets, not ${size}`);
  // The server and its clients look inside these types.
  const mustFit = DATA_SYNTAX.has(type) && (isAddressType(type) || DATA_LAYOUTS.has(type));
  if (mustFit && formatTypedData({ type, data }) === undefined) {
    throw new PresentationError(`the data does not have the form of type ${typeNames.format(type)}`);
  }
  return data;
}

import { dirname, resolve } from 'node:path';
import { fromByteString } from '../../base/bytes.ts';
import { FileError } from '../../base/text-file.ts';
import type { ResourceRecord } from '../message.ts';
import type { Name } from '../name.ts';
import { generate } from './generate.ts';
import { Lexer } from './lexer.ts';
import { takeRecordBody } from './parse.ts';
import {
  EarlyEndError,
  invalid,
  PresentationError,
  parseSeconds,
  UnusableRecordError,
  unquote,
  Words,
} from './words.ts';

const MAX_BYTES = 32 * 1024 * 1024;
const MAX_RECORDS = 500_000;
const MAX_INCLUDE_DEPTH = 7;
const MAX_FILES = 1000;
/** Reading does not pause between them. */
const MAX_SKIPPED = 1000;

/** The message begins with the file and the line. */
export class ZoneFileError extends Error {}

/** @throws FileError */
export type ReadIncludedFile = (path: string, maxBytes: number) => string;

/** Hears of a record that is left out. The problem begins with the file and the line. */
type OnSkip = (problem: string) => void;

export interface PlacedRecord {
  readonly record: ResourceRecord;
  readonly path: string;
  readonly line: number;
}

/** What earlier lines of one file have set. An included file starts from a copy, and changes nothing here. */
interface Scope {
  readonly path: string;
  readonly includedBy: readonly string[];
  origin: Name;
  owner: Name;
  ttl: number;
  /** Until `$TTL` is met, a record's TTL also holds for those after it (RFC 1035 §5.1, RFC 2308 §4). */
  ttlIsFixed: boolean;
}

class ZoneFileReader {
  readonly #read: ReadIncludedFile;
  readonly #onSkip: OnSkip;
  #files = 0;
  #textSize = 0;
  #records = 0;
  #skipped = 0;
  #dataSize = 0;

  constructor(read: ReadIncludedFile, onSkip: OnSkip) {
    this.#onSkip = onSkip;
    this.#read = read;
  }

  *file(scope: Scope): Generator<PlacedRecord> {
    const { path } = scope;
    const text = this.#read(path, MAX_BYTES);
    this.#textSize += text.length;
    if (++this.#files > MAX_FILES || this.#textSize > MAX_BYTES) {
      throw new FileError(path, `a zone may take ${MAX_FILES} files and ${MAX_BYTES} bytes in all`);
    }
    const lexer = new Lexer(text);
    try {
      for (let entry = lexer.next(); entry; entry = lexer.next()) {
        const words = new Words(entry.words, scope.origin);
        const { line } = lexer;
        if (words.peek()?.startsWith('$')) {
          yield* this.#instruction(words, scope, line);
          continue;
        }
        try {
          yield { record: this.#record(words, scope, entry.indented), path, line };
        } catch (error) {
          if (!(error instanceof UnusableRecordError || error instanceof EarlyEndError)) throw error;
          const problem = `${path}:${line}: ${error.message}`;
          if (error instanceof EarlyEndError && lexer.next()) throw new ZoneFileError(problem);
          if (++this.#skipped > MAX_SKIPPED)
            throw new ZoneFileError(`${problem}, and ${MAX_SKIPPED} records were skipped before`);
          this.#onSkip(`${problem}, so the record is skipped`);
        }
      }
    } catch (error) {
      if (!(error instanceof PresentationError || error instanceof FileError)) throw error;
      throw new ZoneFileError(`${path}:${lexer.line}: ${error.message}`);
    }
  }

  #record(words: Words, scope: Scope, indented: boolean): ResourceRecord {
    if (!indented) scope.owner = words.takeName();
    const body = takeRecordBody(words);
    if (body.ttl !== undefined && !scope.ttlIsFixed) scope.ttl = body.ttl;
    this.#dataSize += body.data.length;
    if (++this.#records > MAX_RECORDS || this.#dataSize > MAX_BYTES) {
      throw new PresentationError(`a zone may hold ${MAX_RECORDS} records and ${MAX_BYTES} bytes of data`);
    }
    return {
      name: scope.owner,
      type: body.type,
      class: body.class,
      ttl: body.ttl ?? scope.ttl,
      data: body.data,
    };
  }

  *#instruction(words: Words, scope: Scope, line: number): Generator<PlacedRecord> {
    const instruction = words.take('an instruction');
    switch (instruction.toUpperCase()) {
      case '$ORIGIN':
        scope.origin = words.takeName();
        return words.expectEnd();
      case '$TTL':
        scope.ttl = words.takeAs('a TTL such as 3600 or 1h', parseSeconds);
        scope.ttlIsFixed = true;
        return words.expectEnd();
      case '$INCLUDE':
        return yield* this.file(includedScope(words, scope));
      case '$GENERATE':
        for (const entry of generate(words.take('a range'), words.takeRest())) {
          yield {
            record: this.#record(new Words(entry, scope.origin), { ...scope }, false),
            path: scope.path,
            line,
          };
        }
        return;
      default:
        throw invalid(instruction, 'one of $ORIGIN, $TTL, $INCLUDE and $GENERATE');
    }
  }
}

function includedScope(words: Words, outer: Scope): Scope {
  const path = resolve(dirname(outer.path), fromByteString(unquote(words.take('a file name'))).toString());
  const origin = words.peek() === undefined ? outer.origin : words.takeName();
  words.expectEnd();
  const includedBy = [...outer.includedBy, outer.path];
  if (includedBy.includes(path)) throw new PresentationError(`${path} includes itself`);
  if (includedBy.length > MAX_INCLUDE_DEPTH)
    throw new PresentationError(`$INCLUDE is nested more than ${MAX_INCLUDE_DEPTH} deep`);
  return { ...outer, path, includedBy, origin };
}

/**
 * The records of a master file (RFC 1035 §5), parsed as they are asked for.
 * @throws FileError if `path` itself cannot be read, and ZoneFileError for anything in it.
 */
export function readZoneFile(
  path: string,
  origin: Name,
  read: ReadIncludedFile,
  onSkip: OnSkip = () => {},
): Iterable<PlacedRecord> {
  return new ZoneFileReader(read, onSkip).file({
    path,
    includedBy: [],
    origin,
    owner: origin,
    ttl: 0,
    ttlIsFixed: false,
  });
}

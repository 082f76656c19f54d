import { closeSync, constants, fstatSync, openSync, readFileSync } from 'node:fs';
import { codeOf, messageOf } from './errors.ts';

const REASONS: Readonly<Record<string, string>> = {
  ENOENT: 'no such file',
  EACCES: 'permission denied',
  ENOTDIR: 'a part of the path is not a directory',
};

export class FileError extends Error {
  /** The system's code, such as `ENOENT`, if the system refused. */
  readonly code: string | undefined;

  constructor(path: string, reason: string, code?: string) {
    super(`cannot read ${path}: ${reason}`);
    this.code = code;
  }
}

export function fileErrorOf(path: string, error: unknown): FileError {
  const code = codeOf(error);
  return new FileError(path, REASONS[code ?? ''] ?? messageOf(error), code);
}

/** Undoes what editors add: a byte order mark (UTF-8 or UTF-16), and CRLF or CR line ends. */
export function decodeText(bytes: Buffer): string {
  const evenPart = bytes.subarray(0, bytes.length & ~1);
  let text: string;
  if (bytes[0] === 0xff && bytes[1] === 0xfe) text = evenPart.toString('utf16le');
  else if (bytes[0] === 0xfe && bytes[1] === 0xff) text = Buffer.from(evenPart).swap16().toString('utf16le');
  else text = bytes.toString('utf8');
  return text
    .replace(/^\ufeff+/, '')
    .replace(/\r+\n?/g, (end) => '\n'.repeat(end.endsWith('\n') ? 1 : end.length));
}

/**
 * The one way to read an operator's text file.
 * @throws FileError if it is missing, not a regular file, or larger than `maxBytes`.
 */
export function readTextFile(path: string, maxBytes: number): string {
  let descriptor: number | undefined;
  try {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    if (path === '/dev/null') return '';
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) throw new Error('not a regular file');
    if (stats.size > maxBytes) throw new Error(`it has ${stats.size} bytes, and the limit is ${maxBytes}`);
    return decodeText(readFileSync(descriptor));
  } catch (error) {
    throw fileErrorOf(path, error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

import { closeSync, constants, fstatSync, openSync, readFileSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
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

/** UTF-8, unless a byte order mark says UTF-16. Lines end in LF, however they were saved. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes).replace(/\r?\r\n|\r/g, '\n');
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

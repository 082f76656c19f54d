import { readdirSync, statSync } from 'node:fs';
import { isAbsolute, join, parse } from 'node:path';
import { codeOf } from '../base/errors.ts';

export function isGlob(pattern: string): boolean {
  return /[*?[]/.test(pattern);
}

/** CoreDNS's rule, which keeps a pattern from walking the whole file system. */
export function isSimpleGlob(pattern: string): boolean {
  return !pattern.includes('[') && pattern.split('*').length <= 2 && pattern.split('?').length <= 2;
}

/**
 * The files that a simple glob matches, sorted. Directories are passed over, since a mounted ConfigMap
 * has some of its own, such as `..data`.
 * @throws if a directory exists and cannot be read.
 */
export function matchFiles(directory: string, pattern: string): string[] {
  let paths = [isAbsolute(pattern) ? parse(pattern).root : directory];
  for (const part of pattern.split('/')) {
    paths = paths.flatMap((path) =>
      (isGlob(part) ? matchEntries(path, part) : [part]).map((entry) => join(path, entry)),
    );
  }
  return paths.filter((path) => unlessMissing(() => !statSync(path).isDirectory()));
}

function matchEntries(directory: string, part: string): string[] {
  const source = part
    .replace(/[.+^${}()|\\\]]/g, '\\$&')
    .replace('?', '.')
    .replace('*', '.*');
  const matcher = new RegExp(`^${source}$`, 's');
  return (unlessMissing(() => readdirSync(directory)) ?? []).filter((entry) => matcher.test(entry)).sort();
}

function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

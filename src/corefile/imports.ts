import { readTextFile } from '../base/text-file.ts';
import { matchFiles } from './glob.ts';
import { MAX_COREFILE_BYTES } from './limits.ts';

/** What the `import` lines of a Corefile found. It is part of the stored format. */
export interface ImportedFiles {
  /** By path. */
  readonly texts: Record<string, string>;
  /** By the directory and the pattern. */
  readonly matches: Record<string, readonly string[]>;
}

/** Reads from the disk whatever it does not have yet, and remembers it. */
export class Imports {
  readonly found: ImportedFiles;

  constructor(earlier?: ImportedFiles) {
    const copyOf = <T>(items?: Record<string, T>): Record<string, T> =>
      Object.assign(Object.create(null), items);
    this.found = { texts: copyOf(earlier?.texts), matches: copyOf(earlier?.matches) };
  }

  /** @throws FileError */
  read(path: string): string {
    this.found.texts[path] ??= readTextFile(path, MAX_COREFILE_BYTES);
    return this.found.texts[path];
  }

  /** @throws if a directory exists and cannot be read. */
  match(directory: string, pattern: string): readonly string[] {
    const key = `${directory}\n${pattern}`;
    this.found.matches[key] ??= matchFiles(directory, pattern);
    return this.found.matches[key];
  }
}

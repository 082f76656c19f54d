import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from './errors.ts';
import { stampOf } from './file-watch.ts';
import { FileError, readTextFile } from './text-file.ts';

const MAX_ENTRIES = 20_000;

/** Where data files come from: the disk, or the copies that a relay sent. Paths are absolute. */
export interface FileSource {
  /** @throws FileError */
  read(path: string, maxBytes: number): string;
  /** Changes when the file does. */
  stampOf(path: string): string;
  /** In seconds since the epoch, if it is known. */
  modifiedAt(path: string): number | undefined;
  /** Every file below a directory, the shallowest first. @throws if a directory cannot be listed. */
  list(directory: string): string[];
}

function statsOf(path: string): { isFile(): boolean; mtimeMs: number } | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

/** Links to files count. Links to directories are not entered, so the walk cannot loop. */
function listDisk(root: string): string[] {
  const directories = [root];
  const files: string[] = [];
  let entries = 0;
  for (const directory of directories) {
    const found = readdirSync(directory, { withFileTypes: true });
    entries += found.length;
    if (entries > MAX_ENTRIES) throw new Error(`it has more than ${MAX_ENTRIES} entries`);
    for (const entry of found.sort((left, right) => (left.name < right.name ? -1 : 1))) {
      // A ConfigMap keeps the files behind its links in `..2030_01_01…`.
      if (entry.name.startsWith('..')) continue;
      const path = join(directory, entry.name);
      if (entry.isDirectory()) directories.push(path);
      else if (entry.isFile() || statsOf(path)?.isFile()) files.push(path);
    }
  }
  return files;
}

export const DISK: FileSource = {
  read: readTextFile,
  stampOf,
  modifiedAt(path): number | undefined {
    const stats = statsOf(path);
    return stats && stats.mtimeMs / 1000;
  },
  list: listDisk,
};

/** Files that exist only as these texts, by path. */
export function copiesOf(files: ReadonlyMap<string, string>, absence: string): FileSource {
  const depthOf = (path: string): number => path.split('/').length;
  return {
    read(path): string {
      const text = files.get(path);
      if (text === undefined) throw new FileError(path, absence, 'ENOENT');
      return text;
    },
    stampOf: () => '',
    modifiedAt: () => undefined,
    list: (directory) =>
      [...files.keys()]
        .filter((path) => path.startsWith(`${directory}/`))
        .sort((left, right) => depthOf(left) - depthOf(right) || (left < right ? -1 : 1)),
  };
}

/** Someone who wants the text of the files that are served. */
export interface TextKeeper {
  /** In characters. A longer text is not kept. */
  readonly longest: number;
  /** Told when a directive has taken up a file. */
  onChange(): void;
}

export type ReadFile = FileSource['read'];

/**
 * The data files of one directive in one block. It knows which of them are served and which failed, so
 * that a reload never drops what is served, and a relay hands on exactly that.
 */
export class DataFiles {
  readonly source: FileSource;
  readonly #keeper: TextKeeper | undefined;
  /** Made on demand, since most directives have no file. */
  #served: Map<string, ReadonlyMap<string, string>> | undefined;
  #failures: Map<string, unknown> | undefined;

  constructor(source: FileSource, keeper?: TextKeeper) {
    this.source = source;
    this.#keeper = keeper;
  }

  /** For each path that was loaded, the files that it took. Their text is kept only for a keeper. */
  get served(): ReadonlyMap<string, ReadonlyMap<string, string>> {
    return this.#served ?? new Map();
  }

  /** For each path whose latest load failed, the reason. */
  get failures(): ReadonlyMap<string, unknown> {
    return this.#failures ?? new Map();
  }

  /** What `parse` reads counts as served from then on, unless it throws or gives undefined. */
  async load<T>(path: string, parse: (read: ReadFile) => T | Promise<T>): Promise<T> {
    const texts = new Map<string, string>();
    let hasRead = false;
    try {
      const result = await parse((file, maxBytes) => {
        const text = this.source.read(file, maxBytes);
        hasRead = true;
        if (this.#keeper && text.length <= this.#keeper.longest) texts.set(file, text);
        return text;
      });
      this.#failures?.delete(path);
      if (result === undefined) return result;
      this.#served = (this.#served ?? new Map()).set(path, texts);
      if (hasRead) this.#keeper?.onChange();
      return result;
    } catch (error) {
      this.#failures = (this.#failures ?? new Map()).set(path, error);
      this.#keeper?.onChange();
      throw error;
    }
  }

  /** A file is there but was never loaded, so a server that started earlier may serve more than this one. */
  get lacksContent(): boolean {
    return [...this.failures].some(([path, error]) => !this.served.has(path) && codeOf(error) !== 'ENOENT');
  }

  forget(path: string): void {
    this.#failures?.delete(path);
    if (this.#served?.delete(path)) this.#keeper?.onChange();
  }
}

import type { FileSource } from '../base/data-files.ts';
import type { LowerName } from '../wire/name.ts';
import type { CorefileError, Directive, Place } from './directive.ts';
import type { ImportedFiles } from './imports.ts';

export interface ServerKey extends Place {
  readonly scheme: 'dns' | 'tls';
  readonly zone: LowerName;
  readonly port: number;
}

export interface ServerBlock extends Place {
  /** A CIDR key has been expanded to one key per reverse zone. */
  readonly keys: readonly ServerKey[];
  /** In written order, with imports and environment variables expanded. */
  readonly directives: readonly Directive[];
  /** Blocks with the same name here form a server that has no socket. Only a role leads queries to it. */
  readonly inner?: string;
  /** For a block from another machine: its data files, and the base of its relative paths there. */
  readonly remote?: { readonly files: FileSource; readonly root: string };
}

/** All that it takes to parse a Corefile again, but for the environment. It is part of the stored format. */
export interface CorefileSource {
  readonly text: string;
  readonly fileName: string;
  readonly defaultPort: number;
  readonly imported: ImportedFiles;
}

export interface Corefile {
  readonly blocks: readonly ServerBlock[];
  /** Everything that is wrong with the syntax. With any error, `blocks` holds only what could be read. */
  readonly errors: readonly CorefileError[];
  readonly warnings: readonly string[];
  /** SHA-512, in hex, of what was parsed, imports included. Layout and comments do not count. */
  readonly hash: string;
  /** Undefined for the default that stands in for an operator's Corefile. */
  readonly source?: CorefileSource | undefined;
  /** Only a last good Corefile has these: the data files that it served. */
  readonly savedFiles?: FileSource | undefined;
}

export interface ParseSettings {
  /** The port of a `dns://` key that names none. */
  readonly defaultPort: number;
  readonly environment: Readonly<Record<string, string | undefined>>;
}

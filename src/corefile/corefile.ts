import type { LowerName } from '../wire/name.ts';
import type { CorefileError, Directive, Place } from './directive.ts';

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
}

export interface Corefile {
  readonly blocks: readonly ServerBlock[];
  /** Everything that is wrong with the syntax. With any error, `blocks` holds only what could be read. */
  readonly errors: readonly CorefileError[];
  readonly warnings: readonly string[];
  /** SHA-512, in hex, of what was parsed, imports included. Layout and comments do not count. */
  readonly hash: string;
}

export interface ParseSettings {
  /** The port of a `dns://` key that names none. */
  readonly defaultPort: number;
  readonly environment: Readonly<Record<string, string | undefined>>;
}

import type { HostPort } from '../../base/address.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { LowerName } from '../../wire/name.ts';
import type { Asker } from '../common/ask.ts';
import type { Configuration } from './configuration.ts';
import type { Notebook } from './findings.ts';
import type { Readings } from './readings.ts';

/** What every check is handed. */
export interface Examination {
  readonly runtime: Runtime;
  readonly asker: Asker;
  readonly notes: Notebook;
  /** Undefined if there is no Corefile to go by. */
  readonly configuration: Configuration | undefined;
  /** The replicas to ask. */
  readonly servers: readonly HostPort[];
  /** One for each server whose metrics could be read. */
  readonly readings: readonly Readings[];
  readonly domain: LowerName;
}

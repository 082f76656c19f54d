import type { HostPort } from '../../base/address.ts';
import type { Random } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import { randomToken } from '../../upstream/loops/probe.ts';
import { type LowerName, parseLowerName, ROOT } from '../../wire/name.ts';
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

/** A name that no cache holds and no client will ask. It has two labels, since stubs do not forward one. */
export function freshName(zone: LowerName, random: Random): LowerName | undefined {
  return parseLowerName(`truename-doctor.${randomToken(random)}.${zone === ROOT ? '' : zone}`);
}

import type { HostPort } from '../../base/address.ts';
import type { Random } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import { randomToken } from '../../upstream/loops/probe.ts';
import { type LowerName, parseLowerName, ROOT } from '../../wire/name.ts';
import type { StubResolver } from '../common/stub-resolver.ts';
import type { CorefileSummary } from './configuration.ts';
import type { FindingList } from './findings.ts';
import type { Readings } from './readings.ts';

/** What every check is handed. */
export interface Examination {
  readonly runtime: Runtime;
  readonly asker: StubResolver;
  readonly notes: FindingList;
  /** Undefined if there is no Corefile to go by. */
  readonly configuration: CorefileSummary | undefined;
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

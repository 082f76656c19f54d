import type { Random } from '../../base/random.ts';
import { randomToken } from '../../upstream/loops/probe.ts';
import { type LowerName, parseLowerName, ROOT } from '../../wire/name.ts';

/** A name that no cache holds and no client will ask. It has two labels, since stubs do not forward one. */
export function freshName(zone: LowerName, random: Random): LowerName | undefined {
  return parseLowerName(`truename-doctor.${randomToken(random)}.${zone === ROOT ? '' : zone}`);
}

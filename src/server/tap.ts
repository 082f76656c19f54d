import type { Address } from '../base/address.ts';
import { answerCountOf, type ImageMemory, rcodeOf } from '../table/image.ts';
import { Rcode } from '../wire/constants.ts';
import type { LowerName } from '../wire/name.ts';

/** Beside the rcodes, of which NOERROR then means an answer with records. */
export const NO_DATA = -1;
export const DROPPED = -2;

/** Is shown each query, and what became of it. */
export type Tap = (client: Address, name: LowerName, type: number, outcome: number) => void;

export function outcomeOf(memory: ImageMemory, image: number): number {
  const rcode = rcodeOf(memory, image);
  return rcode === Rcode.NOERROR && answerCountOf(memory, image) === 0 ? NO_DATA : rcode;
}

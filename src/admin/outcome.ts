import type { Reply } from '../chain/reply.ts';
import { DROPPED, NO_DATA } from '../server/tap.ts';
import { Rcode } from '../wire/constants.ts';
import { rcodeNames } from '../wire/mnemonics.ts';
import type { Outcome, QueryTrace } from './reports.ts';

/** In the terms of a `Tap`. */
export function outcomeOfReply({ dropped, rcode, answer }: Reply): number {
  if (dropped) return DROPPED;
  return rcode === Rcode.NOERROR && answer.length === 0 ? NO_DATA : rcode;
}

export function formatOutcome(outcome: number): Outcome {
  if (outcome === DROPPED) return 'DROPPED';
  return outcome === NO_DATA ? 'NODATA' : rcodeNames.format(outcome);
}

export function verdictOf(outcome: number): QueryTrace['verdict'] {
  if (outcome === Rcode.NOERROR) return 'answer';
  return outcome === Rcode.NXDOMAIN || outcome === NO_DATA ? 'denial' : 'failure';
}

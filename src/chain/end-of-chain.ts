import { ExtendedError, Rcode } from '../wire/constants.ts';
import { failure } from './reply.ts';
import type { Handler } from './trail.ts';

const NO_ANSWER = failure('', Rcode.SERVFAIL, ExtendedError.OTHER, 'no next plugin found');

/** What the last step of every block gets as its `next`. */
export const endOfChain: Handler = (_query, trail) => {
  trail.explain?.(
    'server',
    'no directive of the block answered; it lacks a "forward" or a zone for this name',
  );
  trail.doNotStore();
  return NO_ANSWER;
};

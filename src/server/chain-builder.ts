import type { Middleware, Reporter } from '../chain/plugin.ts';
import { failure } from '../chain/reply.ts';
import type { Handler } from '../chain/trail.ts';
import { ExtendedError, Rcode } from '../wire/constants.ts';
import { type BlockChain, refusal } from './router.ts';

const NO_ANSWER = failure('', Rcode.SERVFAIL, ExtendedError.OTHER, 'no next plugin found');

const endOfChain: Handler = (_query, trail) => {
  trail.explain?.(
    'server',
    'no directive of the block answered; it lacks a "forward" or a zone for this name',
  );
  trail.doNotStore();
  return NO_ANSWER;
};

const refuseAll = refusal(ExtendedError.NOT_AUTHORITATIVE, 'the server block for this name is empty');

/** Gathers the steps of one block while its plugins start, and then joins them. */
export class ChainBuilder implements BlockChain {
  handler: Handler = refuseAll;
  readonly reporters: Reporter[] = [];
  readonly #slots: readonly string[];
  readonly #steps: { readonly place: number; readonly middleware: Middleware }[] = [];

  constructor(slots: readonly string[]) {
    this.#slots = slots;
  }

  /** A role's name is no slot, and so comes before them all. */
  add(slot: string, middleware: Middleware): void {
    this.#steps.push({ place: this.#slots.indexOf(slot), middleware });
  }

  get isEmpty(): boolean {
    return this.#steps.length === 0 && this.reporters.length === 0;
  }

  build(): void {
    if (this.isEmpty) return;
    const steps = this.#steps.toSorted((one, other) => one.place - other.place);
    this.handler = steps.reduceRight((next, { middleware }) => middleware(next), endOfChain);
  }
}

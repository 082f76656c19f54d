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

interface ChainStep {
  readonly place: number;
  readonly owner: number;
  readonly middleware: Middleware;
}

/** Gathers the steps of one block while its plugins start, and then joins them. */
export class ChainBuilder implements BlockChain {
  handler: Handler = refuseAll;
  readonly reporters: Reporter[] = [];
  readonly #order: readonly string[];
  readonly #steps: ChainStep[] = [];

  constructor(order: readonly string[]) {
    this.#order = order;
  }

  add(plugin: string, middleware: Middleware, before: string | undefined): void {
    if (before !== undefined && !this.#order.includes(before))
      throw new Error(`there is no directive "${before}"`);
    const owner = this.#order.indexOf(plugin);
    this.#steps.push({
      place: before === undefined ? owner : this.#order.indexOf(before) - 0.5,
      owner,
      middleware,
    });
  }

  build(): void {
    if (this.#steps.length === 0 && this.reporters.length === 0) return;
    const steps = this.#steps.toSorted((one, other) => one.place - other.place || one.owner - other.owner);
    this.handler = steps.reduceRight((next, { middleware }) => middleware(next), endOfChain);
  }
}

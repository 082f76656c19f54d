import { availableParallelism } from 'node:os';
import type { Configure } from '../../chain/plugin.ts';
import { expectArgs, onlyOne, readInteger, readOptions } from '../../corefile/arguments.ts';

/** The main thread reads and answers every query, so it cannot keep more threads busy. */
const MAX_THREADS = 4;

export const configure: Configure = (directives, block) => {
  const directive = onlyOne(directives);
  const [text] = expectArgs(directive, 0, 1, 'multisocket [THREADS]');
  readOptions(directive, {});
  const wanted = text === undefined ? availableParallelism() : readInteger(directive, text, 1, 2 ** 31 - 1);
  if (text !== undefined && wanted > MAX_THREADS) {
    const problem = `using ${MAX_THREADS} of ${wanted} threads, since more would only wait`;
    block.warn(directive, problem, 'lower the number, and add replicas if that is too slow');
  }
  block.settings.workers = Math.min(wanted, MAX_THREADS) - 1;
  return undefined;
};

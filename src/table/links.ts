import { HEADER_SIZE } from '../wire/constants.ts';
import { type AnswerTable, type Companions, NOT_FOUND } from './answer-table.ts';
import { EXPIRES_AT, Half, IMAGE_HEADER_SIZE, ImageMemory, messageSizeOf, Word } from './image.ts';
import { copyOctets } from './octets.ts';
import type { Request } from './request.ts';

/**
 * A link is an entry that names a scope in place of a reply. A reply that depends on its client's class is
 * found in three steps, all within the table, so that a hit runs no plugin's code:
 *
 *   the listener's scope, the question  →  the scope of the classifiers that matter for it
 *   that scope, the client's traits     →  the scope of the client's class, while its data is unchanged
 *   that scope, the question            →  the reply
 */

export const NO_LINK = 0;
export const MAX_LINK_VERSIONS = 24;

const BARE: Companions = { observers: [], serialSource: undefined, shared: true };
const scratch = new ImageMemory(1024);

/** The scope that the slot's entry leads to. `NO_LINK` for a reply, and for `NOT_FOUND`. */
export function linkAt(table: AnswerTable, slot: number): number {
  if (slot === NOT_FOUND) return NO_LINK;
  const image = table.imageAt(slot);
  if (messageSizeOf(table.memory, image) !== 0) return NO_LINK;
  return table.memory.words[(image >>> 2) + Word.LINK] as number;
}

/** `versions` are pairs, as in `Dependencies`. */
export function storeLink(
  table: AnswerTable,
  scope: number,
  key: Request,
  target: number,
  versions: readonly number[] = [],
): void {
  const { view, halves, words, doubles } = scratch;
  const message = IMAGE_HEADER_SIZE + 4 * versions.length;
  doubles[EXPIRES_AT] = Number.POSITIVE_INFINITY;
  halves[Half.VERSION_COUNT] = versions.length / 2;
  words.set(versions, IMAGE_HEADER_SIZE / 4);
  words[Word.LINK] = target;
  words[Word.MESSAGE] = message;
  words[Word.SIZE] = (message + HEADER_SIZE + key.questionSize + 7) & ~7;
  copyOctets(key.key, 0, view, message + HEADER_SIZE, key.questionSize);
  table.store(scope, key, scratch, BARE);
}

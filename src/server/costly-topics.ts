import type { Request } from '../table/request.ts';

/** Milliseconds. An ordinary miss takes a twentieth of this. */
export const COSTLY = 0.25;
const TOPICS = 4096;
/** As many as name a Service under `cluster.local`. */
const LABELS = 5;

/**
 * Questions of one topic tend to cost alike: they have one type, as many labels, and the same last ones.
 * Topics share an array by hash, since a wrong guess only changes the order in which queries are served.
 */
export function topicOf({ key, questionSize, type }: Request): number {
  let labels = 0;
  for (let at = 0; key.getUint8(at) !== 0; at += key.getUint8(at) + 1) labels++;
  let at = 0;
  for (let left = labels; left > LABELS; left--) at += key.getUint8(at) + 1;
  let hash = (type << 8) | labels;
  for (; at < questionSize - 4; at++) hash = Math.imul(hash ^ key.getUint8(at), 0x01000193);
  return (hash ^ (hash >>> 16)) & (TOPICS - 1);
}

/** Remembers of each topic whether its latest question was costly. */
export class CostlyTopics {
  readonly #marks = new Uint8Array(TOPICS);

  has(topic: number): boolean {
    return this.#marks[topic] === 1;
  }

  note(topic: number, milliseconds: number): void {
    this.#marks[topic] = Number(milliseconds >= COSTLY);
  }
}

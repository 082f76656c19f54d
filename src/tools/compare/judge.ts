import {
  type ComparedField,
  differingFields,
  fullOutlineOf,
  NO_REPLY,
  type Outline,
  outlineOf,
  triviaOf,
} from '../common/outline.ts';
import type { StubQuery, StubResult } from '../common/stub-resolver.ts';
import { deliberateReason } from './deliberate.ts';
import { RAISED_TTL } from './rules/cache.ts';

export interface Difference {
  readonly question: StubQuery;
  readonly fields: readonly ComparedField[];
  readonly old: Outline;
  readonly new: Outline;
}

export type CompareResult =
  | { readonly kind: 'same'; readonly ignored: readonly string[] }
  | { readonly kind: 'unanswered' }
  | { readonly kind: 'different'; readonly difference: Difference };

export interface ReplyPair {
  askBoth(question: StubQuery): Promise<readonly [old: StubResult, fresh: StubResult]>;
  /** Waits for more than a second, so that a TTL which counts down is seen to. */
  pause(): Promise<void>;
  /** Deliberate differences count too. */
  readonly strict: boolean;
}

const ROUNDS = 3;
const TTL_DECAY = 'TTLs that count down in a cache';
const TRIMMED = 'additional records that one server left out';
const SETTLED = 'a difference that was gone when asked again';

/** A difference counts only if it is there in every round, since data moves and packets get lost. */
export async function judge(
  question: StubQuery,
  { askBoth, pause, strict }: ReplyPair,
): Promise<CompareResult> {
  const earlier: [old: Outline, fresh: Outline][] = [];
  let hasDiffered = false;
  for (let round = 1; ; round++) {
    const heard = await askBoth(question);
    const coredns = fullOutlineOf(heard[0]);
    const truename = fullOutlineOf(heard[1]);
    const old = outlineOf(coredns, question);
    const fresh = outlineOf(truename, question);
    earlier.push([old, fresh]);
    const ignored = new Set(triviaOf(...heard));
    const matters = (field: ComparedField): boolean => {
      let reason = strict ? undefined : deliberateReason({ question, field, coredns, truename, age: 0 });
      if (field === 'additional' && isTrimmed(old.additional, fresh.additional)) reason = TRIMMED;
      if (reason) ignored.add(reason);
      return !reason;
    };
    const fields = differingFields(old, fresh).filter(matters);
    if (fields.length > 0) hasDiffered = true;
    else if (old.ttl !== fresh.ttl && old.answer.join() === fresh.answer.join() && matters('ttl')) {
      if (isTtlSetApart(earlier)) fields.push('ttl');
      else ignored.add(TTL_DECAY);
    }
    const isUnanswered = old.rcode === NO_REPLY && fresh.rcode === NO_REPLY;
    if (fields.length === 0 && !isUnanswered) {
      return { kind: 'same', ignored: hasDiffered ? [...ignored, SETTLED] : [...ignored] };
    }
    if (round === ROUNDS) {
      if (isUnanswered) return { kind: 'unanswered' };
      return { kind: 'different', difference: { question, fields, old, new: fresh } };
    }
    await pause();
  }
}

/** Whether both answer from their own data and the lower TTL stands still, so that no countdown explains it. */
function isTtlSetApart(rounds: readonly (readonly [Outline, Outline])[]): boolean {
  const lowest = new Set(rounds.map((pair) => Math.min(...pair.map(({ ttl }) => ttl ?? 0))));
  return (
    lowest.size === 1 &&
    rounds.every(
      (pair) =>
        pair.every(({ flags }) => flags.includes('AA')) && pair.some(({ ttl = 0 }) => ttl > RAISED_TTL),
    )
  );
}

/** A server may leave out additional records that do not fit, without saying so (RFC 2181 §9). */
function isTrimmed(left: readonly string[], right: readonly string[]): boolean {
  const [fewer, more] = left.length < right.length ? [left, new Set(right)] : [right, new Set(left)];
  return fewer.every((line) => more.has(line));
}

import type { Inquiry } from '../common/ask.ts';

/** Where the questions come from. */
export interface QuestionSource {
  /** Whether most questions come again and again, so that it pays to remember them. */
  readonly repeats: boolean;
  questions(): AsyncIterable<Inquiry> | Iterable<Inquiry>;
  /** From 0 to 1. Undefined if the end is not known. */
  progress(): number | undefined;
  /** What has been read, and what was passed over, in a sentence. */
  describe(): string;
}

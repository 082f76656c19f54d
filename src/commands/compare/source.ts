import type { Inquiry } from '../outside/ask.ts';

/** Where the questions come from. */
export interface QuestionSource {
  /** The same question may come more than once. */
  questions(): AsyncIterable<Inquiry> | Iterable<Inquiry>;
  /** From 0 to 1. Undefined if the end is not known. */
  progress(): number | undefined;
  /** What has been read, and what was passed over, in a sentence. */
  describe(): string;
}

import type { StubQuery } from '../common/stub-resolver.ts';

/** Where the questions come from. */
export interface QuestionSource {
  /** Whether most questions come again and again, so that it pays to remember them. */
  readonly repeats: boolean;
  questions(): AsyncIterable<StubQuery> | Iterable<StubQuery>;
  /** From 0 to 1. Undefined if the end is not known. */
  progress(): number | undefined;
  /** What has been read, and what was passed over, in a sentence. */
  describe(): string;
}

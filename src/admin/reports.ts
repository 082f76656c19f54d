import type { UpstreamStatus } from '../upstream/status.ts';

/** What `explain`, `top` and `cache dump` are sent, and print with `--json`. Records are zone-file lines. */

/** An rcode's name, `NODATA` for NOERROR without an answer, or `DROPPED`. */
export type Outcome = string;

export interface ExplainRequest {
  /** An IP address stands for its reverse name. */
  readonly name: string;
  readonly type: string | undefined;
  readonly from: string | undefined;
  readonly port: number | undefined;
  readonly search: boolean;
  readonly namespace: string | undefined;
}

/** One question's way through the server. */
export interface QueryTrace {
  readonly name: string;
  readonly type: string;
  readonly listener: string;
  /** Absent if no block takes the name. */
  readonly block?: { readonly place: string; readonly directives: readonly string[] };
  readonly steps: readonly { readonly plugin: string; readonly finding: string }[];
  readonly outcome: Outcome;
  readonly verdict: 'answer' | 'denial' | 'failure';
  /** The directive that wrote the reply, or `server`. */
  readonly repliedBy: string;
  readonly error?: string;
  readonly milliseconds: number;
  readonly answer: readonly string[];
  /** Records of the answer that are left out. */
  readonly moreAnswers: number;
  readonly authority: readonly string[];
}

export interface SearchReport {
  readonly domains: readonly string[];
  readonly ndots: number;
  /** Where the path comes from, in words. */
  readonly basis: string;
}

export interface Explanation {
  readonly client: { readonly address: string; readonly pod?: string };
  readonly search?: SearchReport;
  /** One, unless a search path is walked. The last one decides. */
  readonly ways: readonly QueryTrace[];
}

export interface TopList<Row> {
  /** Heaviest first. */
  readonly rows: readonly (Row & { readonly count: number })[];
  /** How far each count may be too low. Zero unless there were more keys than are kept. */
  readonly undercount: number;
}

export interface QuestionRow {
  readonly name: string;
  readonly type: string;
  readonly outcome?: Outcome;
}

/** The queries of one interval. The totals are exact. */
export interface Traffic {
  readonly time: string;
  readonly seconds: number;
  readonly totals: { readonly queries: number; readonly denials: number; readonly failures: number };
  readonly clients: TopList<{ readonly address: string; readonly pod?: string }>;
  readonly names: TopList<QuestionRow>;
  readonly denials: TopList<QuestionRow>;
  readonly failures: TopList<QuestionRow>;
  readonly upstreams: readonly {
    readonly address: string;
    readonly zones: readonly string[];
    readonly health: UpstreamStatus['health'] | 'looping';
    /** Smoothed. Absent until it has replied. */
    readonly milliseconds?: number;
    readonly count: number;
  }[];
}

export interface CacheEntry {
  readonly name: string;
  readonly type: string;
  /** What else sets it apart from other entries for the same question, such as `DO`. */
  readonly variant: readonly string[];
  /** Those of the `cache` directive that holds it. */
  readonly zones: readonly string[];
  readonly outcome: Outcome;
  readonly ttl: number;
  /** Zero or less for an entry that only `serve_stale` keeps. */
  readonly secondsLeft: number;
  readonly answer: readonly string[];
  readonly authority: readonly string[];
}

import type { Writable } from 'node:stream';
import type { Clock } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import type { Fields } from '../base/json-fields.ts';
import { encodeFrame } from '../base/json-frames.ts';
import {
  type Findings,
  FindingsSum,
  type Inquiry,
  type Observation,
  readInquiry,
} from '../chain/findings.ts';
import type { Notices } from './offer-feed.ts';
import { Refusal } from './protocol.ts';

const MAX_OPEN = 4;
/** In milliseconds. A relay that began an inquiry may never come back to close it. */
const INQUIRY_LIFE = 60_000;
/** Each reply takes a TLS handshake, so a fleet's replies are spread out. */
export const SPREAD_PER_NODE = 2;
const MAX_TEXT = 1100;

/** How far an inquiry has come on one relay. */
export interface InquiryProgress {
  /** The nodes that this relay feeds. */
  readonly asked: readonly string[];
  /** Those that have replied here, each with its error or an empty text. */
  readonly replied: readonly (readonly [node: string, error: string])[];
}

/** What one relay asks of another, or of itself, in this order. `poll` is repeated. */
export interface Step {
  readonly step: 'open' | 'ask' | 'poll' | 'close';
  readonly id: string;
  readonly inquiry: Inquiry;
}

/** The last step also gives the rows, the relay's own among them, or why it has none. */
export type StepResult = InquiryProgress & Partial<Findings> & { readonly error?: string };

interface Open {
  readonly sum: FindingsSum;
  readonly replied: Map<string, string>;
  asked: readonly string[];
}

const textOf = (value: unknown): string => String(value ?? '').slice(0, MAX_TEXT);
const numberOf = (value: unknown): number => (Number.isFinite(value) ? (value as number) : 0);

/** Adds rows that came from another process. */
export function addFindings(sum: FindingsSum, { rows, isPartial }: Fields, from?: string): void {
  sum.isPartial ||= isPartial === true;
  for (const item of Array.isArray(rows) ? rows : []) {
    const row: Record<keyof Observation, unknown> = Object(item);
    sum.add({
      kind: textOf(row.kind),
      namespace: textOf(row.namespace),
      workload: textOf(row.workload),
      name: textOf(row.name),
      cause: textOf(row.cause),
      count: numberOf(row.count),
      lastSeen: numberOf(row.lastSeen),
      slowest: numberOf(row.slowest),
      clients: numberOf(row.clients),
      client: textOf(row.client),
      node: from ?? textOf(row.node),
      ...(row.detail !== undefined && { detail: textOf(row.detail) }),
    });
  }
}

export interface InquiryParts {
  readonly clock: Clock;
  /** Has every feed look for notices. */
  announce(): void;
  /** The findings of the relay's own DNS server. @throws Error */
  inquire(inquiry: Inquiry): Findings;
}

/**
 * Puts an operator's question to this relay's nodes, in their feeds, and adds up what comes back. A node may reach its
 * relays through a Service and so reply to another one, which is why an inquiry is opened on all before any node is asked.
 */
export class Inquiries {
  readonly #parts: InquiryParts;
  readonly #open = new Map<string, Open>();
  readonly #feeds = new Set<{ readonly node: string; readonly due: Buffer[] }>();

  constructor(parts: InquiryParts) {
    this.#parts = parts;
  }

  /** For a node's main feed, for as long as `stream` lasts. `first` goes ahead of any inquiry. */
  noticesFor(node: string, stream: Writable, first: Notices): Notices {
    const feed = { node, due: [] as Buffer[] };
    if (!stream.destroyed) this.#feeds.add(feed);
    stream.once('close', () => this.#feeds.delete(feed));
    return () => first() ?? feed.due.shift();
  }

  /** A node's reply. During an upgrade two processes reply for one node, and both count. @throws Refusal */
  take(node: string, body: Fields): void {
    const { sum, replied } = this.#find(body.id);
    if (replied.get(node) !== '') replied.set(node, textOf(body.error));
    addFindings(sum, body, node);
  }

  /** @throws Refusal */
  perform({ step, id, inquiry }: Step): StepResult {
    if (step === 'open') this.#begin(id);
    const open = this.#find(id);
    if (step === 'ask') this.#ask(open, id, readInquiry(inquiry));
    const progress = { asked: open.asked, replied: [...open.replied] };
    if (step !== 'close') return progress;
    this.#open.delete(id);
    let error = '';
    try {
      addFindings(open.sum, { ...this.#parts.inquire(readInquiry(inquiry)) }, '');
    } catch (thrown) {
      error = messageOf(thrown);
    }
    return { ...progress, ...open.sum.result(), error };
  }

  #begin(id: string): void {
    if (this.#open.size >= MAX_OPEN) throw new Refusal(429, `${MAX_OPEN} inquiries are already under way`);
    this.#open.set(id, { sum: new FindingsSum(), replied: new Map(), asked: [] });
    this.#parts.clock.after(INQUIRY_LIFE, () => this.#open.delete(id));
  }

  #find(id: unknown): Open {
    const open = this.#open.get(String(id));
    if (!open) throw new Refusal(404, 'no such inquiry is open');
    return open;
  }

  #ask(open: Open, id: string, inquiry: Inquiry): void {
    const frame = encodeFrame([['inquiry', 'findings', id, inquiry, SPREAD_PER_NODE * this.#feeds.size]]);
    for (const { due } of this.#feeds) if (due.length < MAX_OPEN) due.push(frame);
    open.asked = [...new Set(Array.from(this.#feeds, ({ node }) => node))];
    this.#parts.announce();
  }
}

import type { Capability } from './plugin.ts';

/** What a server remembers for the operator. It is plain data, which adds up across servers. */

export interface Inquiry {
  /** `history` is that of `workloads`, and `audit` that of `policy`. */
  readonly topic: 'history' | 'audit';
  /** How many milliseconds back to look. */
  readonly since?: number | undefined;
  readonly namespace?: string | undefined;
  /** An address in its usual form, or the name of a pod or a workload. */
  readonly client?: string | undefined;
}

export interface Observation {
  /** In a history: `failure`, `slow`, `denial` or `flood`. In an audit: `outside`, `denied`, `hidden` or `rate`. */
  readonly kind: string;
  readonly namespace: string;
  readonly workload: string;
  /** `*.` before a suffix stands for many names. */
  readonly name: string;
  readonly cause: string;
  /** Of queries. Under load it is estimated from a sample. */
  readonly count: number;
  /** In milliseconds since the Unix epoch. */
  readonly lastSeen: number;
  /** In milliseconds. */
  readonly slowest: number;
  readonly clients: number;
  /** One of the clients, with its node in a fleet's findings, and its last error if there was one. */
  readonly client: string;
  readonly node?: string;
  readonly detail?: string;
}

export interface Findings {
  /** Heaviest first. */
  readonly rows: readonly Observation[];
  /** Some were lost to a limit. */
  readonly isPartial: boolean;
}

export interface FindingsSource {
  readonly topic: Inquiry['topic'];
  find(inquiry: Inquiry): Findings;
}

export const FINDINGS: Capability<FindingsSource> = { name: 'findings' };

export interface FleetFindings extends Findings {
  /** How many nodes and relays reported. */
  readonly reported: number;
  /** The nodes and relays that did not, each with the reason. */
  readonly missing: readonly { readonly name: string; readonly reason: string }[];
}

/** Provided by a relay. */
export const FLEET: Capability<(inquiry: Inquiry) => Promise<FleetFindings>> = { name: 'fleet' };

const MAX_ROWS = 50_000;
const REMEDIES = { history: '"workloads"', audit: '"policy" with "audit"' } as const;

/** For one that another process sent. @throws Error */
export function readInquiry(value: unknown): Inquiry {
  const { topic, since, namespace, client } = Object(value);
  const isText = (text: unknown): boolean =>
    text === undefined || (typeof text === 'string' && text.length <= 512);
  const isTime = since === undefined || (typeof since === 'number' && since > 0);
  if (Object.hasOwn(REMEDIES, topic) && isTime && isText(namespace) && isText(client))
    return { topic, since, namespace, client };
  throw new Error('the inquiry is malformed');
}

/** @throws Error if no directive keeps such findings. */
export function inquire(sources: readonly FindingsSource[], inquiry: Inquiry): Findings {
  const source = sources.find(({ topic }) => topic === inquiry.topic);
  if (!source) throw new Error(`the Corefile of this server has no ${REMEDIES[inquiry.topic]}`);
  return source.find(inquiry);
}

/** Adds up the rows that say the same of one workload. */
export class FindingsSum {
  isPartial = false;
  readonly #rows = new Map<string, Observation>();

  add(row: Observation): void {
    const key = [row.kind, row.namespace, row.workload, row.name, row.cause].join('\n');
    const known = this.#rows.get(key);
    if (known) {
      this.#rows.set(key, {
        ...(row.lastSeen > known.lastSeen ? row : known),
        count: known.count + row.count,
        clients: known.clients + row.clients,
        slowest: Math.max(known.slowest, row.slowest),
      });
    } else if (this.#rows.size < MAX_ROWS) this.#rows.set(key, row);
    else this.isPartial = true;
  }

  /** With at most `limit` rows of each kind. */
  result(limit: number = MAX_ROWS): Findings {
    const taken = new Map<string, number>();
    const rows = [...this.#rows.values()]
      .sort((one, other) => other.count - one.count)
      .filter(({ kind }) => (taken.set(kind, (taken.get(kind) ?? 0) + 1).get(kind) as number) <= limit);
    return { rows, isPartial: this.isPartial || rows.length < this.#rows.size };
  }
}

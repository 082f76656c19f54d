import { type Address, formatAddress } from '../../base/address.ts';
import type { Clock } from '../../base/clock.ts';
import { type Findings, FindingsSum, type Inquiry } from '../../chain/findings.ts';
import { type Caller, describeWorkload } from '../../cluster/workloads.ts';
import { isWithin, type LowerName, parentOf, ROOT } from '../../wire/name.ts';

const MINUTE = 60_000;
const KEPT_FOR = 60 * MINUTE;
export const MAX_ROWS = 4096;
const MAX_ROWS_OF_CLIENT = 48;
const ROWS_REPORTED = 200;
/** So many names of one client with one cause become their suffix. A top-level domain says little, so it takes more. */
const GROUP_SIZE = 8;
const WIDE_GROUP_SIZE = 24;

/** What went wrong, whoever asked for what. */
export interface Trouble {
  readonly kind: 'failure' | 'slow' | 'denial' | 'flood';
  readonly cause: string;
  /** It may differ from one query to the next, and only the last is kept. */
  readonly detail?: string | undefined;
}

interface Row {
  readonly caller: Caller;
  readonly name: LowerName;
  /** It stands for the names below `name`. */
  readonly isGroup: boolean;
  trouble: Trouble;
  /** Pairs of a minute on the clock and its count, oldest first. */
  counts: number[];
  lastAt: number;
  slowest: number;
}

const minuteOf = (time: number): number => Math.floor(time / MINUTE);

function countSince({ counts }: Row, time: number): number {
  let sum = 0;
  for (let at = counts.length - 2; at >= 0 && (counts[at] as number) >= minuteOf(time); at -= 2)
    sum += counts[at + 1] as number;
  return sum;
}

/** A pod's rows stay its own when its address goes to another. */
function isAlike(row: Row, { pod, namespace }: Caller, { kind, cause }: Trouble): boolean {
  return (
    row.trouble.kind === kind &&
    row.trouble.cause === cause &&
    row.caller.pod === pod &&
    row.caller.namespace === namespace
  );
}

function joined(rows: readonly Row[], suffix: LowerName): Row {
  const byMinute = new Map<number, number>();
  for (const { counts } of rows) {
    for (let at = 0; at < counts.length; at += 2)
      byMinute.set(
        counts[at] as number,
        (byMinute.get(counts[at] as number) ?? 0) + (counts[at + 1] as number),
      );
  }
  const { caller, trouble, lastAt } = rows.at(-1) as Row;
  const counts = [...byMinute].sort(([one], [other]) => one - other).flat();
  const slowest = Math.max(...rows.map((row) => row.slowest));
  return { caller, name: suffix, isGroup: true, trouble, counts, lastAt, slowest };
}

/** The last hour's troubles by client, name and cause. When it is full, the rare and the old make room. */
export class History {
  readonly #clock: Clock;
  readonly #rows = new Map<Address, Row[]>();
  #size = 0;
  #lostAt = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get size(): number {
    return this.#size;
  }

  add(caller: Caller, name: LowerName, trouble: Trouble, count: number, now: number, took = 0): void {
    const rows = this.#rows.get(caller.address) ?? [];
    const row = rows.find(
      (it) => (it.isGroup ? isWithin(name, it.name) : it.name === name) && isAlike(it, caller, trouble),
    );
    if (!row) {
      const counts = [minuteOf(now), count];
      this.#insert(rows, { caller, name, isGroup: false, trouble, counts, lastAt: now, slowest: took });
      return;
    }
    const { counts } = row;
    if ((counts.at(-2) as number) >= minuteOf(now))
      counts[counts.length - 1] = (counts.at(-1) as number) + count;
    // Pushing would leave room for half as many again.
    else row.counts = counts.slice((-2 * KEPT_FOR) / MINUTE).concat(minuteOf(now), count);
    row.trouble = trouble;
    row.lastAt = Math.max(row.lastAt, now);
    row.slowest = Math.max(row.slowest, took);
  }

  expire(): void {
    const oldest = this.#clock.now() - KEPT_FOR;
    this.#keep(({ lastAt }) => lastAt >= oldest);
  }

  find({ since = KEPT_FOR, namespace, client }: Inquiry): Findings {
    const now = this.#clock.now();
    const from = now - Math.min(since, KEPT_FOR);
    const sum = new FindingsSum();
    sum.isPartial = this.#lostAt >= from;
    for (const row of [...this.#rows.values()].flat()) {
      const { caller, trouble, lastAt } = row;
      if (lastAt < from || (namespace && caller.namespace !== namespace)) continue;
      const address = formatAddress(caller.address);
      const workload = describeWorkload(caller);
      if (client && ![address, caller.pod, caller.workload, workload].includes(client)) continue;
      sum.add({
        ...trouble,
        namespace: caller.namespace,
        workload,
        name: row.isGroup ? `*.${row.name === ROOT ? '' : row.name}` : row.name,
        count: countSince(row, from),
        lastSeen: Math.round(this.#clock.wallTime() - (now - lastAt)),
        slowest: Math.round(row.slowest),
        clients: 1,
        client: caller.pod || address,
      });
    }
    return sum.result(ROWS_REPORTED);
  }

  #insert(held: readonly Row[], row: Row): void {
    let rows = [...held, row];
    const alike = rows.filter((it) => isAlike(it, row.caller, row.trouble));
    for (let suffix = row.name; suffix !== ROOT && alike.length >= GROUP_SIZE; ) {
      suffix = parentOf(suffix);
      const members = alike.filter(({ name }) => isWithin(name, suffix));
      if (members.length < (parentOf(suffix) === ROOT ? WIDE_GROUP_SIZE : GROUP_SIZE)) continue;
      rows = [...rows.filter((it) => !members.includes(it)), joined(members, suffix)];
      break;
    }
    if (rows.length > MAX_ROWS_OF_CLIENT) rows = this.#weightiest(rows, 0.75 * MAX_ROWS_OF_CLIENT);
    this.#size += rows.length - held.length;
    this.#rows.set(row.caller.address, rows);
    if (this.#size <= MAX_ROWS) return;
    const kept = new Set(this.#weightiest([...this.#rows.values()].flat(), 0.75 * MAX_ROWS));
    this.#keep((it) => kept.has(it));
  }

  #weightiest(rows: readonly Row[], count: number): Row[] {
    const now = this.#clock.now();
    this.#lostAt = now;
    return rows
      .map((row) => ({ row, weight: countSince(row, now - KEPT_FOR) / (MINUTE + now - row.lastAt) }))
      .sort((one, other) => other.weight - one.weight)
      .slice(0, count)
      .map(({ row }) => row);
  }

  #keep(isKept: (row: Row) => boolean): void {
    for (const [address, rows] of this.#rows) {
      const kept = rows.filter(isKept);
      this.#size += kept.length - rows.length;
      if (kept.length === 0) this.#rows.delete(address);
      else if (kept.length < rows.length) this.#rows.set(address, kept);
    }
  }
}

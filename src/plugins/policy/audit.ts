import type { Runtime } from '../../base/runtime.ts';
import { TokenBucket } from '../../base/token-bucket.ts';
import type { Findings, Inquiry, Observation } from '../../chain/findings.ts';
import { isWithin, type LowerName, labelsOf, parentOf, ROOT } from '../../wire/name.ts';

/** Past it, the zone that holds the most of a namespace's names takes their place. */
export const MAX_ZONES_OF_NAMESPACE = 256;
const MAX_ROWS = 16_384;
const MAX_OBJECTIONS = 4096;
const LINES_A_SECOND = 10;
const LINES_AT_ONCE = 100;

/** What would have been refused, and no `allow` line can mend. */
export interface Objection {
  readonly kind: 'denied' | 'hidden' | 'rate';
  readonly namespace: string;
  readonly name: string;
  readonly cause: string;
}

/** The zone below a top-level domain that has the most of `names` just below it, or else further down. */
function mostCrowded(names: ReadonlySet<LowerName>): LowerName | undefined {
  const counts = new Map<LowerName, number>();
  for (const name of names) {
    for (let zone = parentOf(name); parentOf(zone) !== ROOT; zone = parentOf(zone))
      counts.set(zone, (counts.get(zone) ?? 0) + 1);
  }
  const most = Math.max(...counts.values());
  // The deepest zone that frees a fair share allows no more than it must.
  return [...counts]
    .filter(([, count]) => count > 1 && 2 * count > most)
    .map(([zone]) => zone)
    .sort((one, other) => labelsOf(other).length - labelsOf(one).length)[0];
}

/** What each namespace has asked for since `audit` began. It carries over a reload. */
export class Audit {
  readonly #runtime: Runtime;
  readonly #zones = new Map<string, Set<LowerName>>();
  /** Namespaces whose names no zone can sum up. */
  readonly #full = new Set<string>();
  readonly #objections = new Map<string, Objection>();
  readonly #logged = new Set<string>();
  readonly #lines: TokenBucket;
  #size = 0;
  #isPartial = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#lines = new TokenBucket(runtime.clock, LINES_A_SECOND, LINES_AT_ONCE);
  }

  needs(namespace: string, name: LowerName): void {
    const zones = this.#zones.get(namespace) ?? new Set();
    if (zones.has(name)) return;
    // A top-level domain covers nothing, since it is never printed as a line.
    for (let zone = name; parentOf(zone) !== ROOT; zone = parentOf(zone)) if (zones.has(zone)) return;
    if (this.#size >= MAX_ROWS || this.#full.has(namespace)) {
      this.#isPartial = true;
      return;
    }
    this.#size -= zones.size;
    this.#zones.set(namespace, zones.add(name));
    if (zones.size > MAX_ZONES_OF_NAMESPACE) {
      const crowded = mostCrowded(zones);
      if (crowded) {
        for (const zone of zones) if (isWithin(zone, crowded)) zones.delete(zone);
        zones.add(crowded);
      } else this.#full.add(namespace);
    }
    this.#size += zones.size;
  }

  object(objection: Objection): void {
    const key = Object.values(objection).join('\n');
    if (this.#objections.size < MAX_OBJECTIONS) this.#objections.set(key, objection);
    else this.#isPartial ||= !this.#objections.has(key);
  }

  /** Each text once, until many others have come. */
  log(text: string): void {
    if (this.#logged.has(text) || !this.#lines.tryTake()) return;
    if (this.#logged.size >= MAX_OBJECTIONS) this.#logged.clear();
    this.#logged.add(text);
    this.#runtime.log.info(`audit: ${text}`);
  }

  find({ namespace: wanted }: Inquiry): Findings {
    const needed = [...this.#zones].flatMap(([namespace, zones]) =>
      [...zones].map((name) => ({ kind: 'outside', namespace, name, cause: '' })),
    );
    const rows = [...needed, ...this.#objections.values()]
      .filter(({ namespace }) => !wanted || namespace === wanted)
      .map(
        (row): Observation => ({
          ...row,
          workload: '',
          count: 1,
          lastSeen: 0,
          slowest: 0,
          clients: 1,
          client: '',
        }),
      );
    return { rows, isPartial: this.#isPartial };
  }

  close(): void {}
}

import { draw } from '../generators/choices.ts';
import { corefileText } from '../generators/corefiles.ts';
import { queries } from '../generators/queries.ts';
import { setups } from '../generators/setups.ts';
import { type Command, run } from '../lab/child.ts';
import { comparablePart, type Trial } from './left-out.ts';
import { shrink } from './shrink.ts';
import { openSideBySide, type SideBySide } from './side-by-side.ts';
import { type Difference, describeDifference } from './weighing.ts';

export interface Plan {
  readonly coredns: Command;
  /** Each gives one setup and its queries. */
  readonly seeds: readonly number[];
  readonly queriesPerSeed: number;
  /** Shrinking takes a minute or more, so later failures are reported as they were drawn. */
  readonly shrunkFailures: number;
  onFailure?(report: string): void;
}

export interface Findings {
  readonly version: string;
  queries: number;
  /** Queries with a deliberate difference, by its reason. */
  readonly explained: Map<string, number>;
  /** One for each seed with a difference that no rule explains. */
  readonly failures: string[];
}

const isUnexplained = ({ reason }: Difference): boolean => reason === undefined;

function describeTrial({ setup, queries: asked }: Trial): string {
  const parts = {
    objects: setup.objects.map((object) => JSON.stringify(object)),
    upstream: setup.upstream.map(({ name, behaviour }) => `${name}: ${behaviour}`),
    zone: setup.zone,
    hosts: setup.hosts,
    queries: asked.map((query) => JSON.stringify(query)),
  };
  const listed = Object.entries(parts).flatMap(([label, lines]) => lines.map((line) => `${label}: ${line}`));
  return [corefileText(setup.blocks, []), ...listed].join('\n');
}

async function smallCase(sideBySide: SideBySide, trial: Trial, found: Difference): Promise<string> {
  let last = found;
  async function fails({ setup, queries: asked }: Trial): Promise<boolean> {
    if (!asked.includes(found.query)) return false;
    // A Corefile that has lost what another directive needs does not start.
    const differences = await sideBySide(setup, asked).catch(() => []);
    const again = differences.filter(isUnexplained).find(({ query }) => query === found.query);
    last = again ?? last;
    return again !== undefined;
  }
  const alone = { ...trial, queries: [found.query] };
  // Otherwise it takes what earlier queries have left in a cache.
  const withEarlier = { ...trial, queries: trial.queries.slice(0, trial.queries.indexOf(found.query) + 1) };
  for (const start of [alone, withEarlier]) {
    if (await fails(start))
      return `${describeTrial(await shrink(start, fails))}\n${describeDifference(last)}`;
  }
  return `${describeDifference(found)}\nIt did not come again.`;
}

/** Runs truename and CoreDNS on what each seed generates, and holds every difference against `compare`'s rules. */
export async function runDifferential(plan: Plan): Promise<Findings> {
  const [version = ''] = /\d+\.\d+\.\d+/.exec(await run([...plan.coredns, '-version'])) ?? [];
  const findings: Findings = { version, queries: 0, explained: new Map(), failures: [] };
  const sideBySide = await openSideBySide(plan.coredns);
  for (const seed of plan.seeds) {
    const drawn = { setup: draw(setups, seed), queries: draw(queries(plan.queriesPerSeed), seed) };
    const trial = comparablePart(drawn, version);
    const differences = await sideBySide(trial.setup, trial.queries);
    findings.queries += trial.queries.length;
    for (const query of new Set(differences.map((difference) => difference.query))) {
      const reason = differences.find((difference) => difference.query === query)?.reason;
      if (reason) findings.explained.set(reason, (findings.explained.get(reason) ?? 0) + 1);
    }
    const found = differences.find(isUnexplained);
    if (!found) continue;
    const shrinks = findings.failures.length < plan.shrunkFailures;
    const text = shrinks ? await smallCase(sideBySide, trial, found) : describeDifference(found);
    const report = `Seed ${seed}, against CoreDNS ${version}:\n${text}`;
    findings.failures.push(report);
    plan.onFailure?.(report);
  }
  return findings;
}

import { RecordType } from '../../wire/constants.ts';
import { isWithin, type LowerName } from '../../wire/name.ts';
import { parseLoggedQuery, unwrap } from '../common/query-log.ts';
import { clip } from '../common/terminal.ts';
import { detached, type TextStream } from '../common/text-stream.ts';
import { counted, someOf } from '../common/words.ts';
import type { FindingList } from './findings.ts';
import type { Program } from './request.ts';

const MAX_FOLLOWED_NAMES = 20_000;
const RECENT_NAMES = 8;
const LONGEST_QUOTATION = 160;

interface Sign {
  readonly pattern: RegExp;
  report(notes: FindingList, evidence: string): void;
}

const WATCH_REMEDY = "check the server's role and its way to the API server";

const SIGNS: readonly Sign[] = [
  {
    pattern: /plugin\/loop: Loop \(.*|forwarding loop: upstream .*? back to this server/,
    report: (notes, evidence) => notes.clue('loop', 'seen', evidence),
  },
  {
    pattern: /OOMKilled.*|fatal error: (?:runtime: )?out of memory|JavaScript heap out of memory/,
    report: (notes, evidence) => notes.clue('flood', 'seen', evidence),
  },
  {
    pattern: /concurrent queries exceeded maximum.*/,
    report: (notes, evidence) => notes.clue('flood', 'seen', evidence),
  },
  {
    pattern: /Failed to (?:watch|list) \*v1.*|starting server with unsynced Kubernetes API/,
    report(notes: FindingList, evidence: string): void {
      notes.warn('log', evidence, WATCH_REMEDY);
      notes.clue(
        'stale',
        'possible',
        'the log shows a broken watch, during which answers grow stale',
        WATCH_REMEDY,
      );
    },
  },
  {
    pattern: /plugin\/errors: .*(?:i\/o timeout|connection refused|no healthy proxies)/,
    report: (notes, evidence) =>
      notes.warn(
        'log',
        evidence,
        'repair that upstream, or the way to it; clients retry, which makes a flood',
      ),
  },
];

export interface LogSummary {
  readonly programs: ReadonlySet<Program>;
  /** The Services and pods that were last asked for and found. */
  readonly recentNames: readonly LowerName[];
}

/** Follows pods' names through a query log, and counts how often each was denied between two answers. */
class Flaps {
  readonly #states = new Map<string, { isDenied: boolean; flaps: number }>();

  add(key: string, rcode: string): void {
    const state = this.#states.get(key);
    if (state && rcode === 'NXDOMAIN') state.isDenied = true;
    if (rcode !== 'NOERROR') return;
    if (state?.isDenied) state.flaps++;
    if (state) state.isDenied = false;
    else if (this.#states.size < MAX_FOLLOWED_NAMES)
      this.#states.set(detached(key), { isDenied: false, flaps: 0 });
  }

  report(notes: FindingList, source: string): void {
    const flapping = [...this.#states]
      .filter(([, { flaps }]) => flaps > 0)
      .sort((a, b) => b[1].flaps - a[1].flaps);
    const most = flapping[0]?.[1].flaps;
    if (most === undefined) return;
    const names = [...new Set(flapping.map(([key]) => key.split(' ')[0] as string))];
    const text = `${source}: ${counted(names.length, 'pod name')} went to NXDOMAIN and came back`;
    // A pod that restarts does this once.
    if (most === 1) notes.clue('denial', 'note', `${text} once, as after a restart: ${someOf(names)}`);
    else
      notes.clue(
        'denial',
        'seen',
        `${text}, up to ${most} times: ${someOf(names)} (a pod that keeps losing readiness looks the same)`,
      );
  }
}

export async function checkLog(
  stream: TextStream,
  domain: LowerName,
  notes: FindingList,
): Promise<LogSummary> {
  const services = `svc.${domain}` as LowerName;
  const programs = new Set<Program>();
  const recentNames = new Set<LowerName>();
  const sightings = new Map<Sign, { count: number; readonly first: string }>();
  const flaps = new Flaps();
  let lines = 0;
  let queries = 0;
  for await (const line of stream.lines()) {
    lines++;
    const { origin, text } = unwrap(line);
    const query = parseLoggedQuery(text);
    if (query) {
      queries++;
      const { name, type, rcode } = query;
      if (type !== RecordType.A || !isWithin(name, services)) continue;
      const labels = name.slice(0, -services.length).split('.').length - 1;
      if (labels === 3) flaps.add(`${name} ${origin}`, rcode);
      if (rcode !== 'NOERROR' || labels < 2 || labels > 3) continue;
      recentNames.delete(name);
      if (recentNames.add(name).size > RECENT_NAMES) recentNames.delete([...recentNames][0] as LowerName);
      continue;
    }
    const banner = /(?:^|\s)(CoreDNS|truename)-\d+\.\d+/.exec(text)?.[1];
    if (banner) programs.add(banner as Program);
    for (const sign of SIGNS) {
      const [quotation] = sign.pattern.exec(text) ?? [];
      if (quotation === undefined) continue;
      const sighting = sightings.get(sign) ?? { count: 0, first: clip(quotation, LONGEST_QUOTATION) };
      sighting.count++;
      sightings.set(sign, sighting);
    }
  }
  const read = `${stream.name} has ${counted(lines, 'line')}`;
  if (queries > 0) notes.ok('log', `${read}, with ${counted(queries, 'query', 'queries')}`);
  else
    notes.skip(
      'log',
      `${read} and no query, so it cannot show names that flap`,
      'add "log" to the Corefile for a while',
    );
  for (const [{ report }, { count, first }] of sightings) {
    report(notes, `${stream.name} has ${counted(count, 'line')} like: ${first}`);
  }
  flaps.report(notes, stream.name);
  return { programs, recentNames: [...recentNames] };
}

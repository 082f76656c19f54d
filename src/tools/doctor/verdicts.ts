import type { Directive } from '../../corefile/directive.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';
import { type CorefileSummary, placeOf } from './configuration.ts';
import { type Evidence, INCIDENTS, type Incident } from './findings.ts';
import type { Readings } from './readings.ts';
import type { Program } from './request.ts';

export interface Verdict {
  /** As in the manual. */
  readonly number: number;
  readonly incident: Incident;
  readonly title: string;
  readonly verdict: 'seen' | 'possible' | 'prevented';
  readonly evidence: readonly string[];
  readonly remedies: readonly string[];
}

export interface Installation {
  /** Undefined if nothing tells. It is then judged as CoreDNS. */
  readonly program: Program | undefined;
  readonly configuration: CorefileSummary | undefined;
  readonly readings: readonly Readings[];
  readonly domain: LowerName;
}

/** Whether the incident can happen to such a server, whatever has been observed. */
interface Exposure {
  readonly isOpen: boolean;
  readonly reason: string;
  /** What to do if it is open, or has happened all the same. */
  readonly remedy: string;
}

const open = (reason: string, remedy: string): Exposure => ({ isOpen: true, reason, remedy });
const closed = (reason: string, remedy: string): Exposure => ({ isOpen: false, reason, remedy });

const EXPLAIN = 'run "truename explain NAME" in that server\'s pod';
const POINT_AWAY = 'forward to resolvers outside the cluster that do not send queries back';

function copiesClusterNames({ configuration, domain }: Installation): boolean {
  return !configuration?.isWhole || configuration.forwards.some(({ zones }) => closestZone(domain, zones));
}

type CachedKind = 'success' | 'denial';

function isDisabled({ options }: Directive, kind: CachedKind, domain: LowerName): boolean {
  return options.some(
    ({ name, args: [disabled, ...zones] }) =>
      name === 'disable' &&
      disabled === kind &&
      (zones.length === 0 || zones.some((zone) => `${zone.replace(/\.$/, '')}.` === domain)),
  );
}

function forwardsUncached({ configuration, domain }: Installation, kind: CachedKind): boolean {
  if (!configuration?.isWhole) return false;
  const { forwards } = configuration;
  const closest = closestZone(
    domain,
    forwards.flatMap(({ zones }) => zones),
  );
  return forwards
    .filter(({ zones }) => zones.some((zone) => zone === closest))
    .every(({ cache }) => !cache || isDisabled(cache, kind, domain));
}

function truenameExposures(patient: Installation): Record<Incident, Exposure> {
  const { configuration, readings } = patient;
  const holdsCluster =
    readings.length > 0
      ? readings.every((each) => each.series('truename_cluster_synced').length > 0)
      : configuration?.cluster !== undefined;
  const forCluster = (kind: CachedKind, reason: string): Exposure => {
    if (holdsCluster) return closed(reason, EXPLAIN);
    if (!copiesClusterNames(patient)) return closed('this server answers no cluster names', EXPLAIN);
    return open(
      forwardsUncached(patient, kind)
        ? 'this truename forwards cluster names and does not cache them, so they are as right as its upstreams make them'
        : 'this truename is not known to hold the cluster itself; names that it forwards and caches can be out of date',
      'have it answer cluster names itself, with "kubernetes" or with "truename node -relay"',
    );
  };
  return {
    denial: forCluster(
      'denial',
      'truename keeps no denial, bridges moves between slices, and asks the API server before it denies a pod',
    ),
    stale: forCluster(
      'success',
      'truename answers from the watched objects, and keeps no copy that could outlive a change',
    ),
    dnssec: closed(
      "truename's cache answers a miss and a hit from one stored form",
      'check whether the upstreams agree with each other',
    ),
    flood: closed(
      "truename bounds what waits for an upstream and refuses the heaviest client first; nodes share a relay's watches",
      'find the client with "truename top", and check the memory limit against the size of the cluster',
    ),
    loop: closed('truename refuses the queries that come back, and keeps serving', POINT_AWAY),
  };
}

function corednsExposures(patient: Installation): Record<Incident, Exposure> {
  const { configuration } = patient;
  const { cluster, forwards = [], isWhole = false } = configuration ?? {};
  const cache = cluster?.cache;
  const isUncached = (kind: CachedKind): boolean =>
    cache ? isDisabled(cache, kind, patient.domain) : cluster !== undefined;
  const keeper = cache ? `"cache" at ${placeOf(cache)}` : 'a "cache"';
  const forCluster = (kind: CachedKind, cached: string, always: string): Exposure => {
    if (!cluster && !copiesClusterNames(patient))
      return closed('this server answers no cluster names', 'check which server gave the answer');
    if (isUncached(kind)) return open(always, 'switch to truename');
    return open(
      `${keeper} ${cached}, and ${always}`,
      `switch to truename; until then, add "disable ${kind} ${patient.domain.slice(0, -1)}" to "cache" (CoreDNS 1.10 and later)`,
    );
  };
  const mayForward = !isWhole || forwards.length > 0;
  const unbounded = forwards.find(({ settings }) => settings.maxConcurrent === Number.POSITIVE_INFINITY);
  const unchecked = forwards.find(({ hasLoopCheck }) => !hasLoopCheck);
  return {
    denial: forCluster(
      'denial',
      'repeats a denial after the pod is there',
      'CoreDNS denies a pod while it moves between slices or the watch is late',
    ),
    stale: forCluster(
      'success',
      'keeps the old address, for another time on each replica',
      'CoreDNS does not notice a watch that has gone silent',
    ),
    dnssec:
      isWhole && !forwards.some((forward) => forward.cache)
        ? closed('no forwarded answer is cached', 'check the caches of the upstreams')
        : open(
            'in some versions of CoreDNS, what the cache hands out depends on the client that filled it',
            'switch to truename; until then, keep CoreDNS up to date',
          ),
    flood: unbounded
      ? open(
          `"forward" at ${placeOf(unbounded.line)} has no "max_concurrent", so every retry to a slow upstream takes memory`,
          'switch to truename; until then, add "max_concurrent 1000" to "forward"',
        )
      : mayForward
        ? open(
            'CoreDNS holds memory for every waiting query, and at "max_concurrent" it refuses all clients alike',
            'switch to truename, which refuses the heaviest client first',
          )
        : closed(
            'nothing is forwarded, so no query waits',
            'check the memory limit against the size of the cluster',
          ),
    loop: unchecked
      ? open(
          `the block of "forward" at ${placeOf(unchecked.line)} has no "loop", so a loop would run until memory is gone`,
          `${POINT_AWAY}; truename survives a loop`,
        )
      : mayForward
        ? open(
            '"loop" looks only at start-up, and then ends the process',
            `${POINT_AWAY}; truename survives a loop`,
          )
        : closed('nothing is forwarded', POINT_AWAY),
  };
}

export function judgeIncidents(patient: Installation, allClues: readonly Evidence[]): Verdict[] {
  const exposures = patient.program === 'truename' ? truenameExposures(patient) : corednsExposures(patient);
  return (Object.keys(INCIDENTS) as Incident[]).map((incident, index) => {
    const { isOpen, reason, remedy } = exposures[incident];
    const weighing = (weight: Evidence['weight']): Evidence[] =>
      allClues.filter((clue) => clue.incident === incident && clue.weight === weight);
    const [seen, possible] = [weighing('seen'), weighing('possible')];
    const verdict = seen.length > 0 ? 'seen' : isOpen || possible.length > 0 ? 'possible' : 'prevented';
    const telling = [...seen, ...possible];
    const remedies = telling.flatMap((clue) => clue.remedy ?? []);
    const needsUsualRemedy =
      verdict !== 'prevented' && (remedies.length === 0 || (isOpen && incident !== 'loop'));
    return {
      number: index + 1,
      incident,
      title: INCIDENTS[incident],
      verdict,
      evidence: [
        ...telling.map(({ text }) => text),
        ...(isOpen || verdict === 'prevented' ? [reason] : []),
        ...weighing('note').map(({ text }) => text),
      ],
      remedies: [...new Set([...remedies, ...(needsUsualRemedy ? [remedy] : [])])],
    };
  });
}

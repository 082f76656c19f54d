import { counted, someOf } from '../common/words.ts';
import type { FindingList } from './findings.ts';
import type { Readings } from './readings.ts';

/** Each watch is renewed within ten seconds, so this is three renewals missed. */
const STALE_SECONDS = 30;
/** An idle CoreDNS has a few dozen, and one more for each query that waits. */
const PILED_UP_GOROUTINES = 1000;

/** What a server's own counters say has happened to it since it started. */
export function checkMetrics(readings: Readings, notes: FindingList): void {
  const { origin, program } = readings;
  const [build] = readings.series('coredns_build_info');
  notes.ok('server', `${origin} is ${program} ${build?.labels.version ?? ''}`.trimEnd());
  const failedReloads = readings.sum('coredns_reload_failed_total');
  if (readings.series('truename_corefile_last_good')[0]?.value === 1) {
    notes.problem(
      'corefile',
      `${origin} could not start with its Corefile, and serves the last good one`,
      "see the server's log for the error, and correct the Corefile; until then no new pod can start",
    );
  } else if (failedReloads > 0) {
    notes.warn(
      'corefile',
      `${origin}: ${counted(failedReloads, 'reload')} failed, so it may serve an older Corefile than the file`,
      "see the server's log for the error, and correct the Corefile before a pod restarts",
    );
  }
  if (program === 'truename') {
    checkAge(readings, notes);
    checkTruename(readings, notes);
  } else checkCoredns(readings, notes);
}

function checkAge(readings: Readings, notes: FindingList): void {
  const { origin } = readings;
  const [synced] = readings.series('truename_cluster_synced');
  if (!synced) {
    notes.skip('data', `${origin} holds no cluster data`);
    return;
  }
  const age = Math.max(0, ...readings.series('truename_cluster_data_age_seconds').map(({ value }) => value));
  const isSaved = readings.series('truename_cluster_from_saved_state')[0]?.value === 1;
  const remedy = "restore the server's way to the API server, or to its relay; its log says what fails";
  if (synced.value === 0) {
    notes.problem('data', `${origin} has not read the cluster yet, so cluster names get SERVFAIL`, remedy);
  } else if (isSaved || age > STALE_SECONDS) {
    const source = isSaved ? ', and answers from saved state' : '';
    const text = `${origin} last knew its data to be current ${Math.round(age)} s ago${source}`;
    notes.problem('data', text, remedy);
    for (const incident of ['denial', 'stale'] as const) notes.clue(incident, 'possible', text, remedy);
  } else notes.ok('data', `${origin} knew its data to be current ${age.toFixed(1)} s ago`);
}

function checkTruename(readings: Readings, notes: FindingList): void {
  const { origin } = readings;
  const confirmations = (outcome: string): number =>
    readings.sum('truename_cluster_confirmations_total', { outcome });
  if (confirmations('found') > 0) {
    const text = `${counted(confirmations('found'), 'query', 'queries')} ran ahead of the watch and still got the pod's address`;
    notes.clue('denial', 'note', `${origin}: ${text}`);
  }
  if (confirmations('unconfirmed') > 0) {
    notes.clue(
      'denial',
      'possible',
      `${origin}: ${counted(confirmations('unconfirmed'), 'denial')} went out unconfirmed, with a TTL of 1 s, because the API server was slow or the budget of reads was spent`,
      'check the API server\'s latency, and find who asks for missing pods with "truename top"',
    );
  }
  if (confirmations('doubtful') > 0) {
    notes.clue(
      'denial',
      'possible',
      `${origin}: ${counted(confirmations('doubtful'), 'query', 'queries')} got SERVFAIL, because the watch was late or the API server slow and no denial could be confirmed`,
      "check the API server's latency",
    );
  }
  const refused =
    readings.sum('truename_forward_overload_rejects_total') +
    readings.sum('coredns_forward_max_concurrent_rejects_total');
  if (refused > 0) {
    const text = `${origin} has refused ${counted(refused, 'query', 'queries')} under overload, and stayed up`;
    notes.warn('upstreams', text, 'find the client with "truename top", and the upstream that is slow');
    notes.clue('flood', 'note', text);
  }
  const upstreamsWith = (name: string): string[] => [
    ...new Set(readings.series(name).flatMap(({ labels, value }) => (value > 0 ? (labels.to ?? '') : []))),
  ];
  const looping = upstreamsWith('truename_forward_loop_quarantined');
  const looped = upstreamsWith('truename_forward_loops_detected_total').filter((to) => !looping.includes(to));
  if (looping.length > 0) {
    notes.clue(
      'loop',
      'seen',
      `${origin} refuses the queries that ${someOf(looping)} sends back, and stays up`,
    );
  }
  if (looped.length > 0) {
    notes.clue('loop', 'seen', `${origin} found a loop through ${someOf(looped)} earlier; it has ended`);
  }
  for (const to of upstreamsWith('truename_forward_upstream_down')) {
    notes.problem(
      'upstreams',
      `${origin} counts ${to} as down`,
      'repair that resolver, or stop forwarding to it',
    );
  }
}

function checkCoredns(readings: Readings, notes: FindingList): void {
  const { origin } = readings;
  notes.skip('data', `${origin}: CoreDNS does not tell the age of its data; its answers are checked instead`);
  const refused = readings.sum('coredns_forward_max_concurrent_rejects_total');
  if (refused > 0) {
    const text = `a flood reached "max_concurrent", and ${counted(refused, 'query', 'queries')} got an error, whoever sent them`;
    notes.clue('flood', 'seen', `${origin}: ${text}`);
  }
  const goroutines = readings.sum('go_goroutines');
  if (goroutines > PILED_UP_GOROUTINES) {
    const memory = Math.round(readings.sum('process_resident_memory_bytes') / 2 ** 20);
    const text = `queries are piling up: ${counted(goroutines, 'goroutine')} and ${memory} MiB`;
    notes.clue('flood', 'seen', `${origin}: ${text}`);
  }
  const allDown = readings.sum('coredns_forward_healthcheck_broken_total');
  if (allDown > 0) {
    notes.warn(
      'upstreams',
      `${origin} has found every upstream down ${counted(allDown, 'time')}`,
      'add an upstream that does not fail with the others',
    );
  }
}

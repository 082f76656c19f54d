import { pause } from '../base/back-off.ts';
import type { Server } from '../server/server.ts';
import { FORWARD_LINE } from '../upstream/status.ts';
import { describeClient } from './pods.ts';
import type { InputOf } from './protocol.ts';
import type { Traffic } from './reports.ts';
import { type AdminContext, readNumber } from './request.ts';
import { questionOf, rank, TrafficCounts } from './traffic-counts.ts';

const MAX_WATCHERS = 4;
/** Well within the time for which a command bears silence. */
const LONGEST_WAIT = 5000;
/** Once a stopped command's socket has been full for this long, it no longer costs the queries anything. */
const STALL_LIMIT = 1000;

const talliesByServer = new WeakMap<Server, Set<TrafficCounts>>();

/** Swaps one watcher's tally. The server has a tap only while there is a tally to fill. */
function swap(server: Server, old: TrafficCounts | undefined, next: TrafficCounts | undefined): void {
  const tallies = talliesByServer.get(server) ?? new Set();
  talliesByServer.set(server, tallies);
  if (old) tallies.delete(old);
  if (next && tallies.size >= MAX_WATCHERS)
    throw new Error(`${MAX_WATCHERS} others already watch this server`);
  if (next) tallies.add(next);
  server.setTap(
    tallies.size === 0
      ? undefined
      : (client, name, type, outcome) => {
          for (const tally of tallies) tally.add(client, name, type, outcome);
        },
  );
}

/** Each address once, however many lines name it. `count` is since the process began. */
function upstreamsOf(server: Server): Traffic['upstreams'] {
  const rows = new Map<string, Traffic['upstreams'][number]>();
  for (const { zones, upstreams } of server.provided(FORWARD_LINE).map((line) => line.status())) {
    for (const { address, health, loopingZones, roundTrip, queries } of upstreams) {
      const known = rows.get(address);
      const own = loopingZones.length > 0 ? 'looping' : health;
      rows.set(address, {
        ...(roundTrip === undefined ? {} : { milliseconds: Math.round(roundTrip * 100) / 100 }),
        ...known,
        address,
        zones: [...new Set([...(known?.zones ?? []), ...zones])],
        health: known && own === 'up' ? known.health : own,
        count: queries,
      });
    }
  }
  return [...rows.values()];
}

export async function* top(
  { server, runtime: { clock } }: AdminContext,
  input: InputOf<'top'>,
  signal: AbortSignal,
): AsyncGenerator<Traffic | undefined> {
  const interval = readNumber(input.interval, 'the interval in milliseconds', 100, 600_000);
  const rows = readNumber(input.rows, 'the number of rows', 1, 1000);
  let tally = new TrafficCounts();
  let since = 0;
  let before: Traffic['upstreams'] = [];

  function begin(): void {
    const next = new TrafficCounts();
    swap(server, tally, next);
    tally = next;
    since = clock.now();
    before = upstreamsOf(server);
  }

  function report(): Traffic {
    return {
      time: new Date(clock.wallTime()).toISOString(),
      seconds: Math.round(clock.now() - since) / 1000,
      totals: tally.totals,
      clients: rank(tally.clients, rows, (address) => describeClient(server, address)),
      names: rank(tally.names, rows, questionOf),
      denials: rank(tally.denials, rows, questionOf),
      failures: rank(tally.failures, rows, questionOf),
      upstreams: upstreamsOf(server).map((row) => ({
        ...row,
        count: row.count - (before.find(({ address }) => address === row.address)?.count ?? row.count),
      })),
    };
  }

  try {
    begin();
    while (!signal.aborted) {
      await pause(clock, Math.min(since + interval - clock.now(), LONGEST_WAIT), signal);
      // Timers may fire a little early.
      const traffic = clock.now() - since > interval - 5 ? report() : undefined;
      if (traffic) begin();
      let hasStalled = false;
      const stall = clock.after(STALL_LIMIT, () => {
        hasStalled = true;
        swap(server, tally, undefined);
      });
      yield traffic;
      stall.cancel();
      if (hasStalled) begin();
    }
  } finally {
    swap(server, tally, undefined);
  }
}

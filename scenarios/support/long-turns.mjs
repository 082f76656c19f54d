import { openSync, readSync } from 'node:fs';

// Preloaded into a server, it reports each turn of the event loop that took more than 3 ms: how much of
// the processor it took, and how long it lasted apart from the time spent queueing behind other programs.
const statistics = openSync('/proc/thread-self/schedstat');
const text = Buffer.alloc(64);
let last = { running: Number.NaN, unqueued: Number.NaN };
setInterval(() => {
  const fields = text.toString('latin1', 0, readSync(statistics, text, 0, text.length, 0)).split(' ');
  const now = { running: Number(fields[0]) / 1e6, unqueued: performance.now() - Number(fields[1]) / 1e6 };
  const [running, lasted] = [now.running - last.running, now.unqueued - last.unqueued];
  if (running > 3 || lasted > 3) process.stderr.write(`turn: ran ${running} ms, lasted ${lasted} ms\n`);
  last = now;
}, 1).unref();

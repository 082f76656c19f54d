import { openSync, readSync } from 'node:fs';

// Preloaded into a server, it reports each turn of the event loop that took more than 3 ms of CPU time.
// On a shared machine the wall clock would measure the neighbours.
const statistics = openSync('/proc/thread-self/schedstat');
const text = Buffer.alloc(64);
let last = Number.NaN;
setInterval(() => {
  const now =
    Number.parseInt(text.toString('latin1', 0, readSync(statistics, text, 0, text.length, 0)), 10) / 1e6;
  if (now - last > 3) process.stderr.write(`turn of ${now - last} ms\n`);
  last = now;
}, 1).unref();

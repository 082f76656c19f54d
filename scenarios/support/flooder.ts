import { loadLibc } from '../../src/platform/libc.ts';
import { batchedLinks } from '../../src/transport/batched-link.ts';
import { encodeQuery, ownQuery, UDP_SIZE } from '../../src/upstream/exchange/messages.ts';
import { RecordType } from '../../src/wire/constants.ts';
import type { LowerName } from '../../src/wire/name.ts';
import type { Flood } from './outside-names.ts';

/* A process of its own, so that the flood does not delay the lookups that are being timed. It prints how many it sent. */

const {
  port,
  from,
  seconds,
  freshRate,
  retryRate,
  parents = ['example.net.'],
}: Flood & { port: number; from: string } = JSON.parse(process.argv[2] ?? '');
const libc = loadLibc();
if (typeof libc === 'string') throw new Error(libc);
const link = batchedLinks(libc)({ host: '127.0.0.1', port }, from, {
  receive(): void {},
  fail(error: Error): void {
    throw error;
  },
});

const rate = freshRate + retryRate;
const start = performance.now();
let sent = 0;
let fresh = 0;
const timer = setInterval(() => {
  const elapsed = Math.min((performance.now() - start) / 1000, seconds);
  // After a stall it catches up at a few times the rate, not in one burst.
  for (const due = Math.min(elapsed * rate, sent + rate / 100); sent < due; sent++) {
    const name =
      fresh * rate <= sent * freshRate && freshRate > 0
        ? `host-${fresh}.${parents[fresh++ % parents.length]}`
        : 'retried.example.net.';
    link.send(encodeQuery(ownQuery(name as LowerName, RecordType.A, true), sent & 0xffff, UDP_SIZE));
  }
  if (elapsed < seconds) return;
  clearInterval(timer);
  console.log(sent);
}, 1);

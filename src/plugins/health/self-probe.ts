import { connect, type Socket } from 'node:net';
import type { HostPort } from '../../base/address.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Closable } from '../../chain/plugin.ts';

/** As often as a kubelet. One a second would be most of an idle server's work. */
const INTERVAL = 10_000;
const TIMEOUT = 5000;
const BOUNDS = [0.00025, 0.0025, 0.025, 0.25, 2.5];

/** Asks `/health` as a kubelet would. A rising time is the first sign of an overloaded server. */
export function probeSelf({ host, port }: HostPort, { clock, log, metrics }: Runtime): Closable {
  const durations = metrics
    .histogram(
      {
        name: 'coredns_health_request_duration_seconds',
        help: "Time that the server's own probes of /health took.",
      },
      BOUNDS,
    )
    .with();
  const failures = metrics
    .counter({
      name: 'coredns_health_request_failures_total',
      help: "The server's own probes of /health that failed.",
    })
    .with();
  const target = { host: ['', '0.0.0.0', '::', 'localhost'].includes(host) ? '127.0.0.1' : host, port };
  let socket: Socket | undefined;

  function probe(): void {
    if (socket) return;
    const start = clock.now();
    let outcome = 'no reply';
    socket = connect(target).setTimeout(TIMEOUT, () => socket?.destroy());
    socket.write('GET /health HTTP/1.0\r\n\r\n');
    socket.once('data', (chunk) => {
      outcome = chunk.toString('latin1', 9, 12);
    });
    socket.on('error', (error) => {
      outcome = error.message;
    });
    socket.on('close', () => {
      socket = undefined;
      durations.observe((clock.now() - start) / 1000);
      if (outcome === '200') return;
      failures.value++;
      log.warning(`Local health request to port ${port} failed: ${outcome}`);
    });
  }

  const timer = clock.every(INTERVAL, probe, 'chore');
  return {
    close(): void {
      timer.cancel();
      socket?.removeAllListeners('close').destroy();
    },
  };
}

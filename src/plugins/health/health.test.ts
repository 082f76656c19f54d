import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { httpRequest } from '../../../test/lab/http.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { startServer } from '../../../test/support/test-server.ts';

async function serve() {
  const [clock, port] = [new ManualClock(), await freePort()];
  const server = await startServer(`. {\nhealth 127.0.0.1:${port} {\nlameduck 5s\n}\nwhoami\n}`, { clock });
  return {
    clock,
    port,
    server,
    status: async (path) => (await httpRequest(`http://127.0.0.1:${port}${path}`)).status,
  };
}

describe('health', () => {
  it('serves DNS and /health for the whole lameduck period', async () => {
    const { clock, server, status } = await serve();
    const ended = server.server.shutDown();
    await expect
      .poll(() => server.runtime.logLines)
      .toContain('[INFO] plugin/health: Going into lameduck mode for 5s');
    await clock.advance(4999);
    expect([await status('/health?verbose'), await status('/other'), (await server.ask('a')).rcode]).toEqual([
      200, 404, 0,
    ]);
    await clock.advance(1);
    await ended;
    await expect(server.ask('a')).rejects.toThrow(/ECONNREFUSED/);
  });

  it('probes itself', async () => {
    const { clock, server } = await serve();
    await clock.advance(10_000);
    await expect.poll(() => server.runtime.metric('coredns_health_request_duration_seconds')).toBe(1);
    expect(server.runtime.metric('coredns_health_request_failures_total')).toBe(0);
  });

  it('answers a probe however many connections lie idle', async () => {
    const { port, status } = await serve();
    for (let count = 0; count < 300; count++) {
      const socket = connect(port, '127.0.0.1').on('error', () => {});
      onTestFinished(() => socket.destroy());
      await once(socket, 'connect');
    }
    expect(await status('/health')).toBe(200);
  });
});

import { describe, expect, it } from 'vitest';
import { httpRequest } from '../../../test/lab/http.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { READINESS } from '../../chain/capabilities.ts';

describe('ready', () => {
  it.each([
    ['until-ready', '200 OK'],
    ['continuously', '503 b'],
  ])('names the waiting plugins of every block (%s)', async (monitor, afterRelapse) => {
    const ready = new Set();
    const configure =
      ([
        {
          args: [plugin],
        },
      ]) =>
      (host) =>
        host.provide(READINESS, { plugin, isReady: () => ready.has(plugin) });
    const port = await freePort();
    const block = (name) => `${name} {\nready 127.0.0.1:${port} {\nmonitor ${monitor}\n}\nslow ${name}\n}\n`;
    await startServer(block('b') + block('a'), { plugins: [{ name: 'slow', before: 'whoami', configure }] });
    const probe = () =>
      httpRequest(`http://127.0.0.1:${port}/ready`).then(({ status, body }) => `${status} ${body}`);
    expect(await probe()).toBe('503 a,b');
    ready.add('a').add('b');
    expect(await probe()).toBe('200 OK');
    ready.delete('b');
    expect(await probe()).toBe(afterRelapse);
  });
});

import { expect, it } from 'vitest';
import { dataOf } from '../../../test/support/dns-client.ts';
import { startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { answering } from '../../../test/support/mock-upstream.ts';
import { toName } from '../../wire/name.ts';
import { CACHE_INSPECTION } from './inspection.ts';

async function startInspected(directive) {
  const started = await startInFrontOf(directive);
  const [cache] = started.server.server.provided(CACHE_INSPECTION);
  return { ...started, cache };
}

it('lists what could answer now, with the time that is left', async () => {
  const { server, clock, cache } = await startInspected('cache 30 { serve_stale 10s }');
  await server.ask('forgotten.example.net');
  await clock.advance(8000);
  await server.ask('stale.example.net', 'AAAA');
  await clock.advance(28_000);
  await server.ask('Fresh.example.net', 'A', { dnssecOk: true });
  await clock.advance(4000);
  expect([...cache.entries()]).toMatchObject([
    {
      query: { name: 'fresh.example.net.', type: 1, dnssecOk: true },
      kind: 'answer',
      ttl: 30,
      secondsLeft: 26,
      reply: { answer: [{ ttl: 26 }] },
    },
    { query: { name: 'stale.example.net.', type: 28, dnssecOk: false }, kind: 'denial', secondsLeft: -2 },
  ]);
});

it('flushes every question about a name, from the answer table too', async () => {
  const { server, upstream, cache } = await startInspected('cache 30');
  const addressOf = async (name) => dataOf((await server.ask(name)).answer)[0];
  const names = ['www.example.net', 'a.www.example.net', 'awww.example.net'];
  for (let round = 0; round < 3; round++) for (const name of names) await server.ask(name);
  await server.ask('www.example.net', 'AAAA');
  upstream.script = answering('192.0.2.2');

  expect(await cache.flush(toName('www.example.net'))).toBe(2);
  expect(await Promise.all(names.map(addressOf))).toEqual(['192.0.2.2', '192.0.2.1', '192.0.2.1']);
  expect(await cache.flush(toName('www.example.net'), true)).toBe(2);
  expect(await Promise.all(names.map(addressOf))).toEqual(['192.0.2.2', '192.0.2.2', '192.0.2.1']);
});

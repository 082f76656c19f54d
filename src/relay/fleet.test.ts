import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { PassThrough } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../../test/lab/waiting.ts';
import { createAuthority } from '../../test/support/certificates.ts';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { decodeFrame } from '../base/json-frames.ts';
import { askFleet } from './fleet.ts';
import { Inquiries } from './inquiries.ts';
import { callPeer, isPeer } from './peers.ts';

const ROW = {
  kind: 'denial',
  namespace: 'shop',
  workload: 'deployment/web',
  name: 'db.shpo.',
  cause: 'NXDOMAIN',
  count: 2,
  clients: 1,
};

test('5,000 nodes add up whichever relay they reply to, and the silent, the odd and the absent are named', async () => {
  const clock = new ManualClock();
  const feeds = [];
  const relays = range(2).map(
    () =>
      new Inquiries({
        clock,
        inquire: () => ({ rows: [], isPartial: false }),
        announce(): void {
          for (const [index, notices] of feeds.entries()) {
            const frame = notices();
            if (!frame || index === 0) continue;
            const [[, , id]] = decodeFrame(frame.subarray(4));
            const body = [{}, { error: 'it has no "workloads"' }, { rows: [null, { count: 'many' }] }][
              index
            ] ?? { rows: [ROW] };
            relays[Number(index % 3 === 0)].take(`node-${index}`, { id, ...body });
          }
        },
      }),
  );
  for (const index of range(5000))
    feeds.push(relays[index % 2].noticesFor(`node-${index}`, new PassThrough(), () => undefined));
  const replicas = [
    ...relays.map((relay, index) => ({ name: `relay-${index}`, perform: (step) => relay.perform(step) })),
    { name: 'relay-2', perform: () => Promise.reject(new Error('connection refused')) },
  ];
  let result;
  void askFleet({ topic: 'history' }, replicas, new Set(['node-9', 'node-away']), clock).then((found) => {
    result = found;
  });
  while (!result) await clock.advance(1000);
  expect(result.rows[0]).toMatchObject({ name: 'db.shpo.', count: 2 * 4997, clients: 4997 });
  expect(result.missing).toEqual([
    { name: 'node-0', reason: 'no reply in time' },
    { name: 'node-1', reason: 'it has no "workloads"' },
    { name: 'node-away', reason: 'not connected to a relay that reported' },
    { name: 'relay-2', reason: 'connection refused' },
  ]);
  expect(result.reported).toBe(5000);
});

test('a relay proves itself only to one with its own certificate, and believes only its own key', async () => {
  const authority = createAuthority();
  const [ours, theirs] = range(2)
    .map(() => authority.issue(['relay.test']))
    .map(({ certFile, keyFile }) => ({
      cert: readFileSync(certFile, 'utf8'),
      key: readFileSync(keyFile, 'utf8'),
    }));
  const proofs = [];
  const server = createServer(ours, (request, response) => {
    proofs.push(request.headers.authorization);
    response.end('{"asked":[]}');
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = { host: '127.0.0.1', port: server.address().port };
  await expect(callPeer(address, theirs, {})).rejects.toThrow();
  expect(await callPeer(address, ours, {})).toEqual({ asked: [] });
  expect([
    proofs.length,
    isPeer(proofs[0], ours),
    isPeer(proofs[0], theirs),
    isPeer(undefined, ours),
  ]).toEqual([1, true, false, false]);
});

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { scratchDirectory } from '../../test/lab/resources.ts';
import { createAuthority } from '../../test/support/certificates.ts';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { RecordingSink } from '../../test/support/recording-sink.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import { encodeFrame } from '../base/json-frames.ts';
import { openClients, RelayFeed } from './relay-feed.ts';
import { PLAIN } from './selection.ts';

const KIND = 'services';
const STEP = 5000;

it('leaves a relay whose data is stale even if it has one URL, which may be a Service of several', async () => {
  const authority = createAuthority();
  const { certFile, keyFile } = authority.issue(['127.0.0.1']);
  const feeds: ServerResponse[] = [];
  const relay = createServer({ cert: readFileSync(certFile), key: readFileSync(keyFile) }, (_, feed) => {
    feed.write(
      encodeFrame([
        ['begin', KIND, '1', null],
        ['commit', KIND, 0],
      ]),
    );
    feeds.push(feed);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  const clock = new ManualClock();
  const runtime = testRuntime(clock);
  const urls = [new URL(`https://127.0.0.1:${relay.address().port}`)];
  const tokenFile = join(scratchDirectory({ token: 'token' }), 'token');
  const source = new RelayFeed(
    urls,
    await openClients({ urls, caFile: authority.certFile, tokenFile }, runtime),
    runtime,
  );
  onTestFinished(() => {
    source.close();
    relay.close().closeAllConnections();
  });
  const sink = new RecordingSink();
  source.start({ kinds: [KIND], selection: PLAIN }, sink);
  await expect.poll(() => source.isSynced).toBe(true);

  const hasLeft = () => runtime.metric('truename_relay_client_restarts_total') > 0;
  async function beat(age: number) {
    await clock.advance(STEP);
    feeds[0].write(encodeFrame([['state', KIND, { version: '1', digest: 0 }, age]]));
    await expect.poll(() => hasLeft() || sink.ages.get(KIND) === age, { interval: 5 }).toBe(true);
  }
  for (let age = 1; age <= 12; age++) await beat(age);
  await beat(30_000);
  expect(hasLeft()).toBe(false);
  await beat(45_001);
  await expect.poll(hasLeft, { timeout: 5000 }).toBe(true);
  expect(runtime.logLines.at(-1)).toContain('its data is stale');
  await clock.advance(500);
  await expect.poll(() => feeds.length).toBe(2);
});

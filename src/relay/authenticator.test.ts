import { once } from 'node:events';
import { get } from 'node:https';
import { connect } from 'node:net';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { writeKubeconfig } from '../../test/lab/api-access.ts';
import type { Cluster } from '../../test/lab/cluster.ts';
import { FaultProxy } from '../../test/lab/fault-proxy.ts';
import { httpRequest } from '../../test/lab/http.ts';
import { CONTROL_PLANE } from '../../test/lab/programs.ts';
import { sharedCluster } from '../../test/lab/shared-cluster.ts';
import { describeWith } from '../../test/lab/suite.ts';
import { range } from '../../test/lab/waiting.ts';
import { createAuthority } from '../../test/support/certificates.ts';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import { Authenticator, REVIEW_LIFE } from './authenticator.ts';
import { startRelay } from './server.ts';
import { MAX_UNAUTHENTICATED_PER_ADDRESS } from './unauthenticated.ts';

/** Starts at today's date, which the API server's tokens go by, and spares the test hours of heartbeats and retries. */
class TodaysClock extends ManualClock {
  readonly #origin = Date.now();

  override after(delay: number, action: () => void) {
    return super.after(Math.max(delay, 100_000), action);
  }

  override every() {
    return { cancel() {} };
  }

  override wallTime() {
    return this.#origin + this.now();
  }
}

describeWith(CONTROL_PLANE, "the life of a node's token", () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await sharedCluster();
  });

  async function start(expirationSeconds: number) {
    const namespace = await cluster.newNamespace();
    const token = await cluster.api.tokenFor(namespace, 'node', {
      audiences: ['truename'],
      expirationSeconds,
    });
    const proxy = await FaultProxy.start(cluster);
    const authority = createAuthority();
    const clock = new TodaysClock();
    const runtime = testRuntime(clock);
    const api = { kubeconfig: { file: writeKubeconfig({ ...cluster.admin, port: proxy.dns.port }) } };
    const listen = { host: '127.0.0.1', port: 0 };
    const relay = await startRelay(
      { listen, ...authority.issue([listen.host]), allowed: [`${namespace}/node`], api },
      runtime,
    );
    onTestFinished(() => relay.close());
    await expect.poll(() => relay.isReady()).toBe(true);
    const url = `https://127.0.0.1:${relay.port}/v1`;
    const options = (bearer: string) => ({
      ca: authority.cert,
      headers: { authorization: `Bearer ${bearer}` },
    });
    return {
      port: relay.port,
      namespace,
      token,
      proxy,
      clock,
      reviews: (result: string) => runtime.metric('truename_relay_token_reviews_total', { result }),
      /** 404 means that the token was accepted. */
      statusFor: async (bearer: string) => (await httpRequest(`${url}/nothing`, options(bearer))).status,
      async openFeed() {
        const [feed] = await once(get(`${url}/feed?namespaces=all`, options(token)), 'response');
        expect(feed.statusCode).toBe(200);
        return feed.on('error', () => {}).resume();
      },
    };
  }

  it('reviews a token once for many requests, and only so many altered ones', async () => {
    const { token, reviews, statusFor } = await start(600);
    expect(await Promise.all(range(5).map(() => statusFor(token)))).toEqual([404, 404, 404, 404, 404]);
    const statuses = [];
    for (const serial of range(30)) statuses.push(await statusFor(`${token}${serial}`));
    expect(statuses).toEqual(range(30).map((serial) => (serial <= 20 ? 401 : 429)));
    expect(await statusFor(token)).toBe(404);
    expect([reviews('accepted'), reviews('rejected')]).toEqual([1, 21]);
  });

  it('takes only so many connections without a token from one address', async () => {
    const { port, openFeed } = await start(600);
    const feed = await openFeed();
    const sockets = range(MAX_UNAUTHENTICATED_PER_ADDRESS + 3).map(() => connect(port, '127.0.0.1').resume());
    await expect.poll(() => sockets.filter(({ closed }) => closed).length).toBe(3);
    expect(feed.closed).toBe(false);
    for (const socket of sockets) socket.destroy();
    await expect.poll(() => openFeed().then(() => true)).toBe(true);
  });

  it('honours a token while the API server is away, and ends its feed when it expires', async () => {
    const { token, proxy, clock, statusFor, openFeed } = await start(900);
    const feed = await openFeed();
    proxy.refuse();
    await clock.advance(800_000);
    expect(await statusFor(token)).toBe(404);
    expect(await statusFor(`${token}x`)).toBe(503);
    expect(feed.closed).toBe(false);
    await clock.advance(101_000);
    await expect.poll(() => clock.advance(10_000).then(() => feed.closed)).toBe(true);
    expect(await statusFor(token)).toBe(401);
  });

  it('ends the feed of an account that was deleted', async () => {
    const { namespace, clock, reviews, openFeed } = await start(10_000_000);
    const feed = await openFeed();
    await cluster.api.delete({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { namespace, name: 'node' },
    });
    // The API server remembers its own verdict for ten seconds.
    await expect
      .poll(() => clock.advance(REVIEW_LIFE / 100).then(() => feed.closed), { timeout: 50_000 })
      .toBe(true);
    expect(reviews('rejected')).toBe(1);
  });
});

it('reviews a known token again while its address has used up the reviews for rejected ones', async () => {
  const clock = new ManualClock();
  const username = 'system:serviceaccount:dns:node';
  const claims = { aud: 'truename', sub: username, exp: clock.wallTime() };
  const token = `.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.`;
  let status: object = { authenticated: true, audiences: ['truename'], user: { username } };
  const api = { json: async () => ({ status }) };
  const authenticator = new Authenticator(
    api,
    ['dns/node'],
    testRuntime(clock),
    new AbortController().signal,
  );
  const statusFor = (bearer: string) =>
    authenticator.authenticate(bearer, '10.0.0.1').then(
      () => 200,
      (refusal) => refusal.status,
    );
  expect(await statusFor(token)).toBe(200);
  status = { authenticated: false };
  await clock.advance(2 * REVIEW_LIFE);
  for (const serial of range(30)) await statusFor(`${token}${serial}`);
  expect([await statusFor(`${token}x`), await statusFor(token)]).toEqual([429, 401]);
});

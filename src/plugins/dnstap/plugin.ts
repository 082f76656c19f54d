import { connect, type Socket } from 'node:net';
import { TAPS, type UpstreamTap } from '../../chain/exchange.ts';
import type { Configure } from '../../chain/plugin.ts';
import { readEach } from '../../corefile/arguments.ts';
import { FrameStream, type Output } from './frame-stream.ts';
import { TapListener } from './listener.ts';
import { readTap, type TapAddress } from './options.ts';
import { Dnstap } from './tap.ts';

async function connectorFor({ address, tls }: TapAddress): Promise<() => Socket> {
  if (!tls || 'path' in address) return () => connect(address);
  const [secure, { Trust }] = await Promise.all([import('node:tls'), import('../../net/trust.ts')]);
  const trust = new Trust({});
  return () => {
    const { options, failed } = trust.attempt(address.host);
    return secure
      .connect({ ...address, ...options, rejectUnauthorized: tls === 'verified' })
      .once('error', failed);
  };
}

function together(taps: readonly UpstreamTap[]): UpstreamTap {
  return (upstream) => {
    const listeners = taps.map((tap) => tap(upstream));
    return (...message) => {
      for (const overhear of listeners) overhear(...message);
    };
  };
}

export const configure: Configure = (directives, block) => {
  const lines = readEach(directives, (line) => readTap(line, block)).filter((line) => line !== undefined);
  return async (host) => {
    const taps: Dnstap[] = [];
    for (const options of lines) {
      const { destination } = options;
      const stream = await host.share<Output>(`dnstap ${JSON.stringify(destination)}`, async (runtime) =>
        destination.listens
          ? new TapListener(destination, runtime)
          : new FrameStream(destination, await connectorFor(destination), runtime),
      );
      taps.push(new Dnstap(options, stream, host.clock));
    }
    host.use((next) => (query, trail) => {
      if (trail.dryRun) return next(query, trail);
      for (const tap of trail.isLookup ? [] : taps) {
        const observer = tap.observerFor(query, trail);
        TAPS.add(observer);
        trail.observe(observer);
      }
      trail.tap = together(taps.map((tap) => tap.upstreamTapFor(query, trail)));
      return next(query, trail);
    });
  };
};

import { UPSTREAM_RULES } from '../../chain/capabilities.ts';
import type { Block, Configure, Host } from '../../chain/plugin.ts';
import { readEach } from '../../corefile/arguments.ts';
import { Forwarder } from '../../upstream/forwarder.ts';
import { loopAdvice } from '../../upstream/loops/advice.ts';
import type { Upstream } from '../../upstream/selection/upstream.ts';
import { FORWARD_LINE, type ForwardLine, IS_CUT_OFF, type UpstreamStatus } from '../../upstream/status.ts';
import type { LowerName } from '../../wire/name.ts';
import { checkTargets, forwardedZones, usesTls, warnOfDeadOptions } from './checks.ts';
import { followSources } from './follow.ts';
import { type ForwardRule, forwarding, isCutOff } from './handlers.ts';
import { resolveHostNames } from './host-names.ts';
import { FORWARD_OPTIONS, type ForwardOptions, readForward } from './options.ts';
import { SharedLimits } from './shared-limits.ts';
import { loadTlsClient, type TlsClient } from './tls.ts';

function statusOf({
  address,
  encrypted,
  target,
  health,
  loopingZones,
  metrics,
  roundTrips,
}: Upstream): UpstreamStatus {
  return {
    address,
    tls: encrypted,
    file: target.file,
    health: health.down ? 'down' : health.doubted ? 'doubted' : 'up',
    loopingZones: [...loopingZones],
    loopAdvice: loopingZones.size > 0 ? loopAdvice(target) : undefined,
    loopsDetected: metrics.loops.value,
    queries: metrics.requests.value,
    roundTrip: roundTrips.mean,
  };
}

function describeLine(forwarder: Forwarder, zones: readonly LowerName[]): ForwardLine {
  return {
    status: () => ({ zones, waiting: forwarder.room.count, upstreams: forwarder.upstreams.map(statusOf) }),
    probeForLoops(insistFor: number): void {
      const { transport = 'udp' } = forwarder.context.settings;
      // As in CoreDNS, under the first zone only. A stalled query probes its own.
      for (const upstream of forwarder.upstreams) {
        if (zones[0]) upstream.suspectLoop(zones[0], transport, insistFor);
      }
    },
  };
}

/** A line that a reload leaves as it was keeps its forwarder: sockets, health, known loops and waiting queries. */
async function startRule(
  options: ForwardOptions,
  tls: TlsClient | undefined,
  block: Block,
  host: Host,
): Promise<ForwardRule> {
  const { settings } = options;
  const zones = forwardedZones(options, block);
  const setsLabel = block.directives.includes('metadata');
  const sources = await resolveHostNames(options);
  const usesHttps = sources.some((source) => source.kind !== 'file' && source.target.httpPath !== undefined);
  const HttpsChannel = usesHttps
    ? (await import('../../upstream/exchange/https-channel.ts')).HttpsChannel
    : undefined;
  const limits = await host.share('forward', (runtime) => new SharedLimits(runtime));
  const key = `forward ${JSON.stringify([zones, sources, settings, tls?.fingerprint, setsLabel])}`;
  const { forwarder } = await host.share(key, (runtime) => {
    const { openLink, connections, rateLimits } = limits;
    const context = {
      runtime,
      settings,
      openLink,
      connections,
      rateLimits,
      connectTls: tls?.connect,
      HttpsChannel,
    };
    const forwarder = new Forwarder(context, limits.occupancy, setsLabel);
    const following = followSources(sources, forwarder);
    limits.forwarders.set(forwarder, zones);
    return {
      forwarder,
      close(): void {
        limits.forwarders.delete(forwarder);
        following.cancel();
        forwarder.close();
      },
    };
  });
  host.provide(FORWARD_LINE, describeLine(forwarder, zones));
  return { options, forwarder };
}

export const configure: Configure = async (directives, block) => {
  const lines = readEach(directives, (directive) => {
    const options = readForward(directive, block);
    block.publish(FORWARD_OPTIONS, options);
    checkTargets(options, block);
    return options;
  });
  block.publish(UPSTREAM_RULES, directives);
  block.settings.allowsAnyClass = true;
  for (const options of lines) warnOfDeadOptions(options, lines, block);
  const tlsClients = await Promise.all(
    lines.map((options) => (usesTls(options) ? loadTlsClient(options.line, options.tlsFiles) : undefined)),
  );
  return async (host) => {
    const rules: ForwardRule[] = [];
    for (const [index, options] of lines.entries())
      rules.push(await startRule(options, tlsClients[index], block, host));
    host.provide(IS_CUT_OFF, (name) => isCutOff(rules, name));
    host.use(forwarding(rules));
  };
};

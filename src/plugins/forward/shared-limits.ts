import type { Runtime } from '../../base/runtime.ts';
import { loadLibc } from '../../platform/libc.ts';
import { batchedLinks } from '../../transport/batched-link.ts';
import { type OpenLink, openPortableLink } from '../../transport/datagram-link.ts';
import { RateLimits } from '../../upstream/admission/rate-limits.ts';
import { Occupancy } from '../../upstream/admission/waiting-room.ts';
import type { Forwarder } from '../../upstream/forwarder.ts';
import type { LowerName } from '../../wire/name.ts';

/** What all `forward` lines of a server share: the bounds on waiting queries, connections and rates, socket buffers and gauges. */
export class SharedLimits {
  readonly occupancy = new Occupancy();
  readonly connections = { weight: 0 };
  readonly openLink: OpenLink;
  readonly rateLimits: RateLimits;
  /** Each with the zones that it forwards. */
  readonly forwarders = new Map<Forwarder, readonly LowerName[]>();
  readonly #runtime: Runtime;
  readonly #stopRefreshing: () => void;

  constructor(runtime: Runtime) {
    const libc = loadLibc();
    this.openLink = typeof libc === 'string' ? openPortableLink : batchedLinks(libc);
    this.rateLimits = new RateLimits(runtime.clock);
    this.#runtime = runtime;
    this.#stopRefreshing = runtime.metrics.beforeCollect(() => this.#refreshGauges());
  }

  close(): void {
    this.#refreshGauges();
    this.#stopRefreshing();
  }

  #refreshGauges(): void {
    const { metrics } = this.#runtime;
    const waiting = metrics.gauge({
      name: 'truename_forward_waiting_queries',
      help: 'Client queries that wait for an upstream.',
    });
    const down = metrics.gauge({
      name: 'truename_forward_upstream_down',
      help: 'Whether an upstream fails its health checks.',
      labels: ['to'],
    });
    const looping = metrics.gauge({
      name: 'truename_forward_loop_quarantined',
      help: "Whether an upstream sends a zone's queries back here.",
      labels: ['to', 'zone'],
    });
    waiting.with().value = this.occupancy.waiters;
    down.clear();
    looping.clear();
    for (const [{ upstreams }, zones] of this.forwarders) {
      for (const upstream of upstreams) {
        down.with(upstream.address).value ||= Number(upstream.health.down);
        for (const zone of zones)
          looping.with(upstream.address, zone).value ||= Number(upstream.loopsFor(zone));
      }
    }
  }
}

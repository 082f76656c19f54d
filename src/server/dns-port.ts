import type { Runtime } from '../base/runtime.ts';
import type { Channel, Listener, Receiver } from '../transport/channel.ts';
import { TcpListener } from '../transport/tcp.ts';
import { combineListeners, listenUdp } from '../transport/udp.ts';
import { bindError } from './bind-error.ts';
import type { ListenerPlan } from './listener-plan.ts';
import type { Network } from './network.ts';
import type { Responder } from './responder.ts';
import type { Router } from './router.ts';

/** Sockets that carry over from one configuration to the next. */
export interface Port extends Listener {
  adopt(plan: ListenerPlan, router: Router): void;
}

/** The sockets of one address and port. A reload gives them a new router and leaves them open. */
export class DnsPort implements Receiver, Port {
  readonly #responder: Responder;
  readonly #tcp: TcpListener;
  #router: Router;
  #sockets: Listener;
  #release: (() => void) | undefined;

  private constructor(router: Router, responder: Responder, network: Network, runtime: Runtime) {
    this.#router = router;
    this.#responder = responder;
    this.#tcp = new TcpListener(this, responder.scheduler, network.connections, runtime);
    this.#sockets = this.#tcp;
  }

  static async open(
    plan: ListenerPlan,
    router: Router,
    responder: Responder,
    network: Network,
    runtime: Runtime,
  ): Promise<DnsPort> {
    const port = new DnsPort(router, responder, network, runtime);
    const { binding, release } = network.claim('dns', plan);
    port.#release = release;
    try {
      port.adopt(plan, router);
      // UDP comes first, so that whoever waits for the TCP port to open finds both.
      if (plan.scheme === 'dns') {
        port.#sockets = combineListeners([port.#tcp, await listenUdp(network.libc, binding, port, runtime)]);
      }
      await port.#tcp.listen(network.libc, binding);
      return port;
    } catch (error) {
      port.close();
      throw bindError(plan.server, error);
    }
  }

  /** Of its entries in the answer table. */
  get scope(): number {
    return this.#router.scope;
  }

  adopt(plan: ListenerPlan, router: Router): void {
    this.#tcp.setTls(plan.tls);
    this.#tcp.limits = plan.tcpLimits;
    this.#router = router;
  }

  receive(bytes: Buffer, start: number, end: number, channel: Channel, receivedAt: number): void {
    this.#responder.respond(this.#router, bytes, start, end, channel, receivedAt);
  }

  stopReceiving(): Promise<void> {
    return this.#sockets.stopReceiving();
  }

  close(): void {
    this.#sockets.close();
    this.#release?.();
    this.#release = undefined;
  }
}

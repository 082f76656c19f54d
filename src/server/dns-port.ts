import { codeOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { type Channel, isWildcard, type Listener, type Receiver } from '../transport/channel.ts';
import { TcpListener } from '../transport/tcp.ts';
import { combineListeners, listenUdp } from '../transport/udp.ts';
import type { ListenerPlan } from './listener-plan.ts';
import { bindError, type Network } from './network.ts';
import type { Responder } from './responder.ts';
import type { Router } from './router.ts';

/** The sockets of one address and port. A reload gives them a new router and leaves them open. */
export class DnsPort implements Receiver, Listener {
  workers = 0;
  isUdpOnly = false;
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
    // On a node, the host's own resolver may hold every address. UDP can be bound beside it; TCP cannot.
    const mayGiveWay = (error: unknown): boolean =>
      Boolean(binding.handsOver) &&
      plan.scheme === 'dns' &&
      plan.host !== '' &&
      !isWildcard(plan.host) &&
      codeOf(error) === 'EADDRINUSE';
    try {
      port.adopt(plan, router);
      // UDP comes first, so that whoever waits for the TCP port to open finds both.
      if (plan.scheme === 'dns') {
        const listen = (besideWildcard: boolean): Promise<Listener> =>
          listenUdp(network.libc, { ...binding, besideWildcard }, port, runtime);
        const udp = await listen(false).catch((error) =>
          mayGiveWay(error) ? listen(true) : Promise.reject(error),
        );
        port.#sockets = combineListeners([port.#tcp, udp]);
      }
      await port.#tcp.listen(network.libc, binding).catch((error) => {
        if (!mayGiveWay(error)) throw error;
        port.isUdpOnly = true;
        runtime.log.warning(
          `another program holds the TCP port of ${plan.server}, so only UDP is served there`,
        );
      });
      return port;
    } catch (error) {
      port.close();
      throw bindError(plan.server, error);
    }
  }

  adopt(plan: ListenerPlan, router: Router): void {
    this.#tcp.setTls(plan.tls);
    this.#tcp.limits = plan.tcpLimits;
    this.workers = plan.workers;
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

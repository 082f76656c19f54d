import { formatHostPort, type HostPort } from '../base/address.ts';
import type { ListenerTls, TcpLimits } from '../chain/block-settings.ts';
import type { ServerKey } from '../corefile/corefile.ts';
import { DEFAULT_TCP_LIMITS } from '../transport/tcp.ts';
import { isWildcard } from '../transport/udp-common.ts';
import type { BlockPlan } from './block-plan.ts';
import type { Findings } from './findings.ts';

export interface RoutePlan {
  readonly key: ServerKey;
  readonly block: BlockPlan;
}

/** One address and port, with the blocks that it leads to. */
export interface ListenerPlan extends HostPort {
  readonly scheme: 'dns' | 'tls';
  /** The `server` label of metrics, such as `dns://:53`. */
  readonly server: string;
  readonly routes: RoutePlan[];
  tcpLimits: TcpLimits;
  udpSockets: number;
  tls: ListenerTls | undefined;
  allowsAnyClass: boolean;
}

/** Equal for two addresses that need the same socket. */
export function socketKey({ host, port }: HostPort): string {
  return formatHostPort({ host: isWildcard(host) ? '' : host, port });
}

export function planListeners(blocks: readonly BlockPlan[], findings: Findings): ListenerPlan[] {
  const listeners = new Map<string, ListenerPlan>();
  for (const block of blocks) {
    const { bindAddresses, tcpLimits, udpSockets, tls, allowsAnyClass } = block.settings;
    const hosts = new Map(bindAddresses.map((host) => [isWildcard(host) ? '' : host, host]));
    for (const key of block.source.keys) {
      for (const host of hosts.size > 0 ? hosts.values() : ['']) {
        const address = { host, port: key.port };
        const listener = listeners.get(socketKey(address)) ?? newListener(key, address);
        listeners.set(socketKey(address), listener);
        checkRoute({ key, block }, listener, listeners.values(), findings);
        listener.routes.push({ key, block });
        listener.tcpLimits = { ...listener.tcpLimits, ...tcpLimits };
        listener.udpSockets = Math.max(listener.udpSockets, udpSockets);
        listener.allowsAnyClass ||= allowsAnyClass;
        if (key.scheme === 'tls') listener.tls = tls ?? listener.tls;
      }
    }
  }
  for (const { scheme, tls, routes } of listeners.values()) {
    const place = routes[0]?.key;
    if (scheme === 'tls' && !tls && place)
      findings.error(place, 'tls:// has no certificate', 'add "tls CERT KEY"');
  }
  return [...listeners.values()];
}

function newListener({ scheme }: ServerKey, address: HostPort): ListenerPlan {
  const server = `${scheme}://${formatHostPort(address)}`;
  return {
    ...address,
    scheme,
    server,
    routes: [],
    tcpLimits: DEFAULT_TCP_LIMITS,
    udpSockets: 1,
    tls: undefined,
    allowsAnyClass: false,
  };
}

function checkRoute(
  { key, block }: RoutePlan,
  listener: ListenerPlan,
  all: Iterable<ListenerPlan>,
  findings: Findings,
): void {
  if (listener.scheme !== key.scheme) {
    findings.error(
      key,
      `port ${key.port} already serves ${listener.scheme}://`,
      'give each scheme its own port',
    );
    return;
  }
  for (const other of all) {
    const overlaps =
      other === listener || (other.port === key.port && (other.host === '' || listener.host === ''));
    const earlier = overlaps
      ? other.routes.find((route) => route.key.zone === key.zone && !route.block.settings.view)
      : undefined;
    if (!earlier) continue;
    const clash = `zone ${key.zone} on ${other.server} is already served from ${earlier.key.file}:${earlier.key.line}`;
    if (block.settings.view && other === listener) {
      findings.warn(
        key,
        `this block can never match, since ${clash} without a view`,
        'move it above that one',
      );
    } else {
      findings.error(key, clash, 'merge the two, or set them apart by port, "bind" or "view"');
    }
  }
}

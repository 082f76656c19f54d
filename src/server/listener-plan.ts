import { formatHostPort, type HostPort } from '../base/address.ts';
import type { ListenerTls, TcpLimits } from '../chain/plugin.ts';
import type { ServerKey } from '../corefile/corefile.ts';
import type { Problems } from '../corefile/problems.ts';
import { isWildcard } from '../transport/channel.ts';
import { DEFAULT_TCP_LIMITS } from '../transport/tcp.ts';
import type { BlockPlan } from './block-plan.ts';

export interface RoutePlan {
  readonly key: ServerKey;
  readonly block: BlockPlan;
}

interface Claim extends RoutePlan, HostPort {}

/** One address and port, with the blocks that it leads to. */
export interface ListenerPlan extends HostPort {
  readonly scheme: 'dns' | 'tls';
  /** The `server` label of metrics, such as `dns://:53`. */
  readonly server: string;
  readonly routes: RoutePlan[];
  tcpLimits: TcpLimits;
  workers: number;
  tls: ListenerTls | undefined;
  allowsAnyClass: boolean;
}

/** Equal for two addresses that need the same socket. */
export function socketKey({ host, port }: HostPort): string {
  return formatHostPort({ host: isWildcard(host) ? '' : host, port });
}

/** The addresses of a block, one for each socket. An empty one means that it has no `bind`. */
function hostsOf({ source, settings }: BlockPlan): Iterable<string> {
  if (!source.directives.some(({ name }) => name === 'bind')) return [''];
  return new Map(settings.bindAddresses.map((host) => [isWildcard(host) ? '' : host, host])).values();
}

export function planListeners(blocks: readonly BlockPlan[], problems: Problems): ListenerPlan[] {
  const claims = blocks.flatMap((block) =>
    block.source.keys.flatMap((key) =>
      Array.from(hostsOf(block), (host) => ({ key, block, host, port: key.port })),
    ),
  );
  const plainSockets = new Set(claims.filter(({ key }) => key.scheme === 'dns').map(socketKey));
  const listeners = new Map<string, ListenerPlan>();
  /** By port and zone, the claims of blocks without a view. */
  const served = new Map<string, Claim[]>();
  for (const claim of claims) {
    const { key, block, host, port } = claim;
    if (key.scheme === 'tls' && plainSockets.has(socketKey(claim))) {
      problems.warn(
        key,
        `port ${port} serves dns://, so this key is passed over`,
        'give each scheme its own port',
      );
      continue;
    }
    const { tcpLimits, workers, tls, allowsAnyClass, view } = block.settings;
    const earlier = served.get(`${port} ${key.zone}`) ?? [];
    for (const other of earlier) checkClash(claim, other, problems);
    if (!view && !earlier.some((other) => other.host === host))
      served.set(`${port} ${key.zone}`, [...earlier, claim]);

    const listener = listeners.get(socketKey(claim)) ?? newListener(key, { host, port });
    listeners.set(socketKey(claim), listener);
    listener.routes.push({ key, block });
    listener.tcpLimits = { ...listener.tcpLimits, ...tcpLimits };
    listener.workers = Math.max(listener.workers, workers);
    listener.allowsAnyClass ||= allowsAnyClass;
    if (key.scheme === 'tls') listener.tls = tls ?? listener.tls;
  }
  for (const { scheme, tls, routes } of listeners.values()) {
    const place = routes[0]?.key;
    if (scheme === 'tls' && !tls && place)
      problems.warn(place, 'tls:// has no certificate, so it serves TCP unencrypted', 'add "tls CERT KEY"');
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
    workers: 0,
    tls: undefined,
    allowsAnyClass: false,
  };
}

/** Both are for one zone and port. CoreDNS goes by the addresses as written, so to it 0.0.0.0 and :: differ. */
function checkClash(claim: Claim, earlier: Claim, problems: Problems): void {
  const { key, block, host } = claim;
  const server = `${earlier.key.scheme}://${formatHostPort(earlier)}`;
  const clash = `zone ${key.zone} on ${server} is already served from ${earlier.key.file}:${earlier.key.line}`;
  const remedy = 'merge the two, or set them apart by port, "bind" or "view"';
  if (block.settings.view && host === earlier.host) {
    problems.warn(key, `this block can never match, since ${clash} without a view`, 'move it above that one');
  } else if (host === earlier.host || host === '' || earlier.host === '') {
    problems.fail(key, clash, remedy);
  } else if (socketKey(claim) === socketKey(earlier)) {
    problems.warn(key, `this block is never used, since ${clash}, for IPv4 and IPv6 alike`, remedy);
  }
}

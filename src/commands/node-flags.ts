import { formatAddress, type HostPort, parseAddress, parseHostPort, parsePrefix } from '../base/address.ts';
import { parseDuration } from '../base/duration.ts';
import type { BackEnd } from '../node/iptables.ts';
import type { NodeSettings } from '../node/settings.ts';
import { parseLowerName, ROOT } from '../wire/name.ts';
import { type Flags, UsageError } from './flags.ts';

const PRIVATE_NETWORKS = '10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7';

/** node-cache's, and then ours. */
export const NODE_FLAGS = {
  localip: { value: 'IP,...', help: 'addresses to put on the interface and serve on' },
  basecorefile: { value: 'FILE', default: '/etc/coredns/Corefile.base', help: "the Corefile's template" },
  conf: { value: 'FILE', help: 'where the rendered Corefile goes; without a template, the Corefile' },
  corefile: { value: 'FILE', default: '/etc/Corefile', help: 'the same, unless -conf is given' },
  kubednscm: { value: 'DIRECTORY', default: '/etc/kube-dns', help: 'the kube-dns ConfigMap' },
  upstreamsvc: { value: '[NAMESPACE/]NAME', default: 'kube-dns', help: "the central servers' Service" },
  setupinterface: { default: true, help: 'create the interface' },
  interfacename: { value: 'NAME', default: 'nodelocaldns', help: "the interface's name" },
  setupiptables: { default: true, help: 'install the rules' },
  syncinterval: { value: 'DURATION', default: '60s', help: 'how often both are repaired' },
  skipteardown: { help: 'leave both in place at the end' },
  'health-port': { value: 'PORT', default: '8080', help: 'the port whose probes skip conntrack' },
  'metrics-listen-address': {
    value: 'ADDRESS',
    default: '0.0.0.0:9353',
    help: 'for set-up errors; may be empty',
  },
  reloadwithsignal: { help: 'accepted; a changed Corefile is always reloaded' },
  nodeip: { value: 'IP,...', help: "the node's own addresses, to serve on as well" },
  clients: { value: 'CIDR,...', default: PRIVATE_NETWORKS, help: 'who may ask those' },
  fallback: { value: 'IP[:PORT],...', help: 'the central servers, in place of finding them' },
  'iptables-backend': { value: 'NAME', default: 'auto', help: 'nft, legacy or auto' },
  'probe-directory': {
    value: 'DIRECTORY',
    help: 'keep making the files "alive" and "ready" there, for probes',
  },
  'cluster-domain': { value: 'ZONE', help: "the cluster's domain (from the Corefile)" },
  'complete-search-path': { help: "answer a pod's search for an outside name in one step; needs -relay" },
} as const;

type FlagName = keyof typeof NODE_FLAGS;
type NodeFlags = Flags<FlagName | 'dns.port'>;

/** Each is several rules and two sockets. */
const MAX_ITEMS = 32;

function one<T>(
  flags: NodeFlags,
  name: FlagName,
  expected: string,
  parse: (text: string) => T | undefined,
): T {
  return parsed(name, flags.text(name) ?? '', expected, parse);
}

function parsed<T>(
  name: FlagName,
  text: string,
  expected: string,
  parse: (text: string) => T | undefined,
): T {
  const value = parse(text);
  if (value === undefined) throw new UsageError(`-${name} takes ${expected}, not ${JSON.stringify(text)}`);
  return value;
}

/** An installer that blanks a placeholder leaves an empty item behind. */
function list<T>(
  flags: NodeFlags,
  name: FlagName,
  expected: string,
  parse: (text: string) => T | undefined,
): T[] {
  const items = (flags.text(name) ?? '').split(/[,\s]+/).filter(Boolean);
  if (items.length > MAX_ITEMS) throw new UsageError(`-${name} takes at most ${MAX_ITEMS} items`);
  return [...new Set(items.map((item) => parsed(name, item, expected, parse)))];
}

function toAddress(text: string): string | undefined {
  const address = parseAddress(text);
  return address === undefined || /^\0+$/.test(address) ? undefined : formatAddress(address);
}

function toServer(text: string): HostPort | undefined {
  const { host = '', port = 0 } = parseHostPort(text, 53) ?? {};
  const address = toAddress(host);
  return address && port > 0 ? { host: address, port } : undefined;
}

/** node-cache reads a duration and then takes its nanoseconds for seconds, so manifests say `30ns`. */
function toInterval(text: string): number | undefined {
  const [, seconds] = /^(\d+)(?:ns)?$/.exec(text) ?? [];
  const interval = seconds === undefined ? parseDuration(text) : Number(seconds) * 1000;
  return interval !== undefined && interval >= 100 ? interval : undefined;
}

/** @throws UsageError */
export function nodeSettings(
  flags: NodeFlags,
  environment: NodeJS.ProcessEnv,
  hasRelay: boolean,
): NodeSettings {
  const nodeAddresses = list(flags, 'nodeip', 'IP addresses', toAddress);
  const localAddresses = list(flags, 'localip', 'IP addresses', toAddress).filter(
    (address) => !nodeAddresses.includes(address),
  );
  if (localAddresses.length + nodeAddresses.length === 0) {
    throw new UsageError('give -localip, such as -localip 169.254.20.10, or -nodeip');
  }
  if (flags.isOn('complete-search-path') && !hasRelay) {
    throw new UsageError("-complete-search-path needs -relay, which tells this server the node's pods");
  }
  const [, namespace = 'kube-system', name = ''] = one(
    flags,
    'upstreamsvc',
    "a Service's name",
    (text) => /^(?:([a-z0-9-]+)\/)?([a-z0-9-]+)$/.exec(text) ?? undefined,
  );
  const interfaceName = one(flags, 'interfacename', 'up to 15 letters, digits, dots and dashes', (text) =>
    /^\w[\w.-]{0,14}$/.test(text) ? text : undefined,
  );
  const backEnd = one(flags, 'iptables-backend', 'nft, legacy or auto', (text) =>
    ['nft', 'legacy', 'auto'].includes(text) ? text : undefined,
  );
  return {
    localAddresses,
    nodeAddresses,
    clients: list(flags, 'clients', 'networks such as 10.0.0.0/8', (text) => parsePrefix(text) && text),
    interfaceName: flags.isOn('setupinterface') && localAddresses.length > 0 ? interfaceName : undefined,
    setUpRules: flags.isOn('setupiptables'),
    backEnd: backEnd === 'auto' ? undefined : (backEnd as BackEnd),
    port: flags.integer('dns.port', 1, 0xffff),
    healthPort: flags.integer('health-port', 1, 0xffff),
    syncInterval: one(flags, 'syncinterval', 'a duration of 100ms or more', toInterval),
    skipTeardown: flags.isOn('skipteardown'),
    centralService: { namespace, name },
    centralAddress: toAddress(environment[`${name.toUpperCase().replaceAll('-', '_')}_SERVICE_HOST`] ?? ''),
    fallback: list(flags, 'fallback', 'IP addresses with optional ports', toServer),
    templatePath: flags.text('basecorefile') as string,
    corefilePath: flags.text('conf') ?? (flags.text('corefile') as string),
    kubeDnsDirectory: flags.text('kubednscm') || NODE_FLAGS.kubednscm.default,
    clusterDomain: flags.has('cluster-domain')
      ? one(flags, 'cluster-domain', 'a domain name', (text) =>
          text === ROOT ? undefined : parseLowerName(text),
        )
      : undefined,
    hasRelay,
    metricsAddress: flags.text('metrics-listen-address')
      ? one(flags, 'metrics-listen-address', 'an address such as :9353', (text) => parseHostPort(text))
      : undefined,
    probeDirectory: flags.text('probe-directory') || undefined,
    completeSearchPath: flags.isOn('complete-search-path'),
  };
}

// Every generator draws from these few names, so that data, rules and queries meet often.

export const NAMESPACES: readonly string[] = ['shop', 'blog'];
export const SERVICES: readonly string[] = ['web', 'db', 'job', 'api'];

/** The first two are pods, one in each namespace. The last is nobody's. */
export const CLIENTS: readonly string[] = ['127.0.0.2', '127.0.0.3', '127.0.1.4'];

/** Zone files, hosts files and upstreams have data in all of these. */
export const ZONES: readonly string[] = ['example.com', 'corp.test', 'example.net'];
export const HOSTS: readonly string[] = ['www', 'app', 'mail', 'sub', 'a.sub', 'b.a.sub', '_sip._tcp'];
export const OUTSIDE_NAMES: readonly string[] = ZONES.flatMap((zone) => [
  zone,
  ...HOSTS.map((host) => `${host}.${zone}`),
]);

/** The last one of the clients' search path. */
export const SEARCH_DOMAIN = 'corp.test';

/** The zone of `k8s_external`. */
export const EXTERNAL_ZONE = 'ext.test';

export const SERVICE_NAMES: readonly string[] = NAMESPACES.flatMap((namespace) =>
  SERVICES.map((name) => `${name}.${namespace}.svc.cluster.local`),
);

export const POD_ADDRESSES: readonly string[] = ['10.244.0.1', '10.244.0.2', '10.244.0.3', '10.244.1.4'];
export const POD_ADDRESSES_V6: readonly string[] = ['fd00:244::1', 'fd00:244::2'];
export const OUTSIDE_ADDRESSES: readonly string[] = ['192.0.2.1', '192.0.2.2', '198.51.100.3'];
export const OUTSIDE_ADDRESSES_V6: readonly string[] = ['2001:db8::1', '2001:db8::2'];

/** `index` counts through `SERVICE_NAMES`. */
export const clusterIPsOf = (index: number): string[] => [`10.96.0.${20 + index}`, `fd00:96::${20 + index}`];

import type { KubeDnsConfig } from './kube-dns-config.ts';

export interface TemplateValues {
  readonly localAddresses: readonly string[];
  /** The cluster IP of the Service that `-upstreamsvc` names, if kubelet passed it on. */
  readonly centralAddress: string | undefined;
  readonly clusterDomain: string;
  readonly kubeDns: KubeDnsConfig;
}

const CLUSTER_DNS = '__PILLAR__CLUSTER__DNS__';
/** Older templates force TCP for the node's resolvers, which an operator's own servers may not offer. */
const UPSTREAMS_OVER_TCP = /(forward\s+\.\s+__PILLAR__UPSTREAM__SERVERS__)[ \t]*\{(\s*)force_tcp(\s*)\}/g;

function stubBlock(domain: string, servers: readonly string[], bind: string): string {
  return `\n${domain}:53 {\n    errors\n    cache 30\n    bind ${bind}\n    forward . ${servers.join(' ')}\n}\n`;
}

/** Fills in node-cache's placeholders. Every line keeps its number, so errors point into the template. */
export function renderTemplate(template: string, values: TemplateValues): string {
  const { stubDomains, upstreamNameservers } = values.kubeDns;
  if (values.centralAddress === undefined && template.replace(/#.*/g, '').includes(CLUSTER_DNS)) {
    throw new Error(
      `the template uses ${CLUSTER_DNS}, but the address of the Service that -upstreamsvc names is not in ` +
        "the environment; create that Service in this pod's namespace and restart the pod",
    );
  }
  const bind = values.localAddresses.join(' ');
  const base = upstreamNameservers.length > 0 ? template.replace(UPSTREAMS_OVER_TCP, '$1$2$3') : template;
  const filled = base
    .replaceAll('__PILLAR__UPSTREAM__SERVERS__', upstreamNameservers.join(' ') || '/etc/resolv.conf')
    .replaceAll(CLUSTER_DNS, values.centralAddress ?? '')
    .replaceAll('__PILLAR__LOCAL__DNS__', bind)
    .replaceAll('__PILLAR__DNS__SERVER__', '')
    .replaceAll('__PILLAR__DNS__DOMAIN__', values.clusterDomain);
  return filled + [...stubDomains].map(([domain, servers]) => stubBlock(domain, servers, bind)).join('');
}

/** For looking at a template away from its node. */
export const STAND_INS = {
  localAddresses: ['169.254.20.10'],
  nodeAddresses: [],
  centralAddress: '192.0.2.1',
  clusterDomain: undefined,
  fallback: [],
  hasRelay: false,
  sharesLoopback: false,
} as const;

/** Any Corefile but a template comes back unchanged. */
export function withStandIns(text: string): string {
  return renderTemplate(text, {
    ...STAND_INS,
    clusterDomain: 'cluster.local',
    kubeDns: { stubDomains: new Map(), upstreamNameservers: ['192.0.2.2'] },
  });
}

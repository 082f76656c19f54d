import { messageOf } from '../../base/errors.ts';
import { isHostLabel } from '../../base/json-fields.ts';
import { type Block, type Fact, locate } from '../../chain/plugin.ts';
import type { ApiSettings } from '../../cluster/api/settings.ts';
import type { OptionalKind } from '../../cluster/kinds.ts';
import { type LabelSelector, parseLabelSelector } from '../../cluster/label-selector.ts';
import { inZone } from '../../cluster/names/name-parts.ts';
import {
  badValue,
  expectArgs,
  firstArg,
  leadingArgs,
  onlyArg,
  readChoice,
  readFallthrough,
  readInteger,
  readOptions,
  readZones,
  switchOn,
} from '../../corefile/arguments.ts';
import { CorefileError, type Directive, warnAbout } from '../../corefile/directive.ts';
import { parseZones } from '../../corefile/zones.ts';
import { closestZone, isWithin, type LowerName, labelsOf, parseLowerName } from '../../wire/name.ts';

export const PLUGIN = 'k8s_gateway';

/** What each resource is read from, beside the Services that the server has anyway. */
const KINDS = {
  Ingress: ['ingresses'],
  Service: [],
  HTTPRoute: ['httproutes', 'gateways'],
  TLSRoute: ['tlsroutes', 'gateways'],
  GRPCRoute: ['grpcroutes', 'gateways'],
  DNSEndpoint: ['dnsendpoints'],
  Node: ['nodes'],
} as const satisfies Record<string, readonly OptionalKind[]>;

export type ResourceName = keyof typeof KINDS;

export interface GatewayOptions {
  readonly line: Directive;
  readonly zones: readonly LowerName[];
  /** Within one namespace, the first that has a name answers for it. */
  resources: readonly ResourceName[];
  /** An empty list lets all through. */
  ingressClasses: readonly string[];
  gatewayClasses: readonly string[];
  readonly serviceSelectors: LabelSelector[];
  nodeAddressType: 'InternalIP' | 'ExternalIP';
  ttl: number;
  /** The name servers' labels, to which the zone is added. */
  apex: string;
  secondary: string | undefined;
  fallthrough: readonly LowerName[];
  clusterIps: boolean;
  /** By namespace. */
  readonly grants: Map<string, readonly LowerName[]>;
  /** Another cluster than the server's, and the key of the API server that its files led to. */
  own: { readonly api: ApiSettings; readonly server: string } | undefined;
}

/** Read by `doctor`. */
export const GATEWAY_OPTIONS: Fact<GatewayOptions> = { name: 'k8s_gateway options' };

export const kindsOf = ({ resources }: GatewayOptions): OptionalKind[] => [
  ...new Set(resources.flatMap((name) => KINDS[name])),
];

const someArgs = (line: Directive, what: string): readonly string[] =>
  expectArgs(line, 1, Infinity, `${line.name} ${what}...`);

function readResources(line: Directive): ResourceName[] {
  return [...new Set(someArgs(line, 'RESOURCE'))].filter((name): name is ResourceName => {
    if (Object.hasOwn(KINDS, name)) return true;
    const remedy = `use one of ${Object.keys(KINDS).join(', ')}`;
    warnAbout(line, `${JSON.stringify(name)} is no resource and is passed over`, remedy);
    return false;
  });
}

function readServerLabels(line: Directive, zones: readonly LowerName[]): string {
  const labels = firstArg(line, `${line.name} SERVICE.NAMESPACE`).toLowerCase().replace(/\.$/, '');
  const fits = zones.every((zone) => parseLowerName(inZone(`hostmaster.${labels}`, zone)));
  if (fits && /^[\w.-]+$/.test(labels)) return labels;
  throw badValue(line, labels, 'labels such as dns1.kube-system');
}

function readGrant(line: Directive, { grants, zones }: GatewayOptions): void {
  const [namespace = '', ...texts] = expectArgs(line, 2, Infinity, 'grant NAMESPACE ZONE...');
  if (!isHostLabel(namespace)) throw badValue(line, namespace, 'the name of one namespace');
  const granted = texts.flatMap((text) => {
    const parsed = text.includes('*') ? undefined : parseZones(text);
    if (!parsed) throw badValue(line, text, 'a zone such as shop.example.com, which takes in all below it');
    if (!parsed.some((own) => zones.some((zone) => isWithin(own, zone) || isWithin(zone, own))))
      warnAbout(line, `${text} lies outside the zones of "${PLUGIN}"`, 'add it to them');
    return parsed;
  });
  grants.set(namespace, [...(grants.get(namespace) ?? []), ...granted]);
}

async function readAccess(line: Directive, block: Block): Promise<GatewayOptions['own']> {
  const [file = '', context] = leadingArgs(line, 1, 2, 'kubeconfig FILE [CONTEXT]');
  const api = { kubeconfig: { file: locate(file, block), context } };
  try {
    const { keyOfAccess, loadAccess } = await import('../../cluster/api/access.ts');
    return { api, server: keyOfAccess(await loadAccess(api)) };
  } catch (error) {
    throw new CorefileError(line, messageOf(error), 'correct "kubeconfig" or the files that it needs');
  }
}

function checkZones({ line, zones, clusterIps, grants, fallthrough }: GatewayOptions, block: Block): void {
  const wide = zones.find((zone) => labelsOf(zone).length < 2);
  if (wide && clusterIps && grants.size === 0) {
    throw new CorefileError(
      line,
      `with "cluster_ips" in the zone "${wide}", any Ingress or Service could take over any site`,
      'name your own domains as the zones, or add "grant NAMESPACE ZONE..."',
    );
  }
  const takesAll = block.zones.every((zone) => closestZone(zone, zones) !== undefined);
  if (takesAll && fallthrough.length === 0 && block.directives.includes('forward') && wide) {
    const problem = 'it answers every name of the block, so none reaches "forward"';
    block.warn(line, problem, 'name its zones or add "fallthrough"');
  }
}

export async function readGatewayOptions(directive: Directive, block: Block): Promise<GatewayOptions> {
  const zones = readZones(directive, directive.args, block.zones);
  const options: GatewayOptions = {
    line: directive,
    zones,
    resources: ['Ingress', 'Service'],
    ingressClasses: [],
    gatewayClasses: [],
    serviceSelectors: [],
    nodeAddressType: 'InternalIP',
    ttl: 60,
    apex: 'dns1.kube-system',
    secondary: undefined,
    fallthrough: [],
    clusterIps: false,
    grants: new Map(),
    own: undefined,
  };
  let kubeconfig: Directive | undefined;
  readOptions(directive, {
    resources: (line) => (options.resources = readResources(line)),
    ingressClasses: (line) => (options.ingressClasses = someArgs(line, 'CLASS')),
    gatewayClasses: (line) => (options.gatewayClasses = someArgs(line, 'CLASS')),
    serviceLabelSelectors(line) {
      for (const text of someArgs(line, 'SELECTOR')) {
        const selector = text.trim() && parseLabelSelector(text);
        if (!selector) throw badValue(line, text, 'a label selector such as "tier in (web, api)"');
        options.serviceSelectors.push(selector);
      }
    },
    nodeAddressType(line) {
      const text = onlyArg(line, 'nodeAddressType TYPE');
      options.nodeAddressType = readChoice(line, text, ['InternalIP', 'ExternalIP']);
    },
    ttl: (line) => (options.ttl = readInteger(line, firstArg(line, 'ttl SECONDS'), 0, 3600)),
    apex: (line) => (options.apex = readServerLabels(line, zones)),
    secondary: (line) => (options.secondary = readServerLabels(line, zones)),
    kubeconfig: (line) => (kubeconfig = line),
    fallthrough: (line) => (options.fallthrough = readFallthrough(line)),
    cluster_ips: (line) => (options.clusterIps = switchOn(line)),
    grant: (line) => readGrant(line, options),
  });
  checkZones(options, block);
  options.own = kubeconfig && (await readAccess(kubeconfig, block));
  return options;
}

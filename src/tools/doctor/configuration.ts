import type { HostPort } from '../../base/address.ts';
import type { OptionalKind } from '../../cluster/kinds.ts';
import type { Corefile, ServerBlock } from '../../corefile/corefile.ts';
import type { Directive } from '../../corefile/directive.ts';
import { FORWARD_OPTIONS, type ForwardOptions } from '../../plugins/forward/options.ts';
import { GATEWAY_OPTIONS, kindsOf } from '../../plugins/k8s_gateway/options.ts';
import { KUBERNETES_OPTIONS, type KubernetesOptions } from '../../plugins/kubernetes/options.ts';
import type { BlockPlan } from '../../server/block-plan.ts';
import { Directives } from '../../server/directives.ts';
import { makePlan } from '../../server/plan.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';
import type { FindingList } from './findings.ts';

export interface Forward extends ForwardOptions {
  /** Those of its block's names that it forwards. */
  readonly zones: readonly LowerName[];
  /** The addresses on which its block listens. An empty host is every local address. */
  readonly listeners: readonly HostPort[];
  readonly hasLoopCheck: boolean;
  /** A query that it sends to the server itself may go to another block, and so be no loop. */
  readonly mayTakeAnotherWay: boolean;
  /** That of its block. */
  readonly cache: Directive | undefined;
}

export interface ClusterLine {
  readonly line: Directive;
  /** Undefined if they have an error. */
  readonly options: KubernetesOptions | undefined;
  /** The `cache` that CoreDNS would put in front of it. */
  readonly cache: Directive | undefined;
}

/** What the checks need to know of a Corefile. */
export interface CorefileSummary {
  readonly corefile: Corefile;
  /** The base of its relative paths. */
  readonly directory: string;
  readonly forwards: readonly Forward[];
  readonly cluster: ClusterLine | undefined;
  /** What `k8s_gateway` reads from the same cluster. */
  readonly optionalKinds: readonly OptionalKind[];
  readonly listeners: readonly HostPort[];
  /** False if it has errors, so that what it lacks proves nothing. */
  readonly isWhole: boolean;
}

const POD_RESOLV_CONF = '/etc/resolv.conf';
const MAX_SHOWN = 20;

export const placeOf = ({ file, line }: Directive): string => `${file}:${line}`;

/** Has the Corefile read another file wherever it names the pod's resolv.conf. */
export function withResolvConf(corefile: Corefile, path: string): Corefile {
  const redirect = (block: ServerBlock): ServerBlock => ({
    ...block,
    directives: block.directives.map((directive) => ({
      ...directive,
      args: directive.args.map((arg) => (arg === POD_RESOLV_CONF ? path : arg)),
    })),
  });
  return { ...corefile, blocks: corefile.blocks.map(redirect) };
}

/** Checks a Corefile as `truename check` does. It contacts nothing. */
export async function examineCorefile(
  corefile: Corefile,
  { name, directory }: { readonly name: string; readonly directory: string },
  notes: FindingList,
): Promise<CorefileSummary> {
  const plan = await makePlan(corefile, new Directives(), directory);
  for (const error of plan.errors.slice(0, MAX_SHOWN)) notes.problem('corefile', ...splitRemedy(error));
  for (const warning of plan.warnings.slice(0, MAX_SHOWN)) notes.warn('corefile', ...splitRemedy(warning));
  if (Math.max(plan.errors.length, plan.warnings.length) > MAX_SHOWN) {
    notes.skip('corefile', 'there is more than is shown here', 'run "truename check"');
  }
  if (plan.errors.length === 0) notes.ok('corefile', `truename accepts ${name}`);

  const gateways = plan.blocks.flatMap(({ facts }) => facts(GATEWAY_OPTIONS));
  const forwards: Forward[] = [];
  let cluster: ClusterLine | undefined;
  for (const planned of plan.blocks) {
    const listeners = plan.listeners.filter(({ routes }) => routes.some((route) => route.block === planned));
    forwards.push(...forwardsOf(planned, listeners));
    cluster ??= clusterLineOf(planned);
  }
  return {
    corefile,
    directory,
    forwards,
    cluster,
    optionalKinds: [...new Set(gateways.flatMap((options) => (options.own ? [] : kindsOf(options))))],
    listeners: plan.listeners,
    isWhole: plan.errors.length === 0,
  };
}

function splitRemedy(message: string): [problem: string, remedy: string] {
  const at = message.indexOf('; ');
  return at < 0 ? [message, 'correct it'] : [message.slice(0, at), message.slice(at + 2)];
}

const lineOf = ({ directives }: BlockPlan, name: string): Directive | undefined =>
  directives.find((line) => line.name === name);

function forwardsOf(block: BlockPlan, listeners: readonly HostPort[]): Forward[] {
  const own = block.source.keys.map(({ zone }) => zone);
  return block.facts(FORWARD_OPTIONS).map((options) => {
    const zones = [
      ...options.from.filter((zone) => closestZone(zone, own)),
      ...own.filter((zone) => closestZone(zone, options.from)),
    ];
    return {
      ...options,
      zones: [...new Set(zones)],
      listeners,
      mayTakeAnotherWay: ['rewrite', 'view'].some((name) => lineOf(block, name)),
      hasLoopCheck: lineOf(block, 'loop') !== undefined,
      cache: lineOf(block, 'cache'),
    };
  });
}

function clusterLineOf(block: BlockPlan): ClusterLine | undefined {
  const line = lineOf(block, 'kubernetes');
  return line && { line, options: block.facts(KUBERNETES_OPTIONS)[0], cache: lineOf(block, 'cache') };
}

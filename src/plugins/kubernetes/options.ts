import { isHostLabel } from '../../base/json-fields.ts';
import type { Block, Fact } from '../../chain/plugin.ts';
import { parseLabelSelector, requirementsOf } from '../../cluster/label-selector.ts';
import { fitsOnWire } from '../../cluster/names/lookup-result.ts';
import { inZone, isReverse } from '../../cluster/names/name-parts.ts';
import {
  badValue,
  expectArgs,
  firstArg,
  onlyArg,
  readChoice,
  readDurationOrZero,
  readFallthrough,
  readInteger,
  readOptions,
  readZones,
  switchOn,
} from '../../corefile/arguments.ts';
import { CorefileError, type Directive, warnAbout } from '../../corefile/directive.ts';
import { closestZone, type LowerName, ROOT } from '../../wire/name.ts';
import { IPV4_REVERSE_ZONE, IPV6_REVERSE_ZONE } from '../../wire/reverse-name.ts';
import { type SourceOptions, SourceOptionsReader } from './source-options.ts';

/** What shapes the records. */
export interface RecordOptions {
  readonly zones: readonly LowerName[];
  /** Holds the targets of PTR records. */
  readonly primaryZone: LowerName;
  readonly multiclusterZones: readonly LowerName[];
  readonly fallthrough: readonly LowerName[];
  readonly ttl: number;
  readonly pods: 'disabled' | 'insecure' | 'verified';
  readonly endpoints: boolean;
  readonly endpointPodNames: boolean;
  readonly ignoreEmptyServices: boolean;
  readonly zonal: boolean;
  readonly namespaces: ReadonlySet<string> | undefined;
  readonly namespaceSelector: string;
  readonly labelSelector: string;
}

export interface KubernetesOptions extends RecordOptions {
  readonly source: SourceOptions;
  readonly startupTimeout: number;
}

type Draft = {
  -readonly [K in Exclude<keyof KubernetesOptions, 'source' | 'primaryZone'>]: KubernetesOptions[K];
};

const MAX_TTL = 3600;

/** CoreDNS keeps one value for each key of `key=value`, where the API server would require all. */
function withoutOverridden(line: Directive, selector: string): string {
  const parts = requirementsOf(selector);
  const keys = parts.map((part) => /^([^\s!=]+) ?=/.exec(part)?.[1]);
  const kept = parts.filter((_, index) => !keys[index] || keys.lastIndexOf(keys[index]) === index);
  if (kept.length === parts.length) return selector;
  warnAbout(line, 'a key is given several values, and only the last counts', 'write "KEY in (ONE, OTHER)"');
  return kept.join(',');
}

function readSelector(line: Directive): string {
  const text = expectArgs(line, 1, Infinity, `${line.name} EXPRESSION`).join(' ');
  if (parseLabelSelector(text)) return withoutOverridden(line, text);
  throw badValue(line, text, 'a label selector such as "environment in (qa, live),tier=web"');
}

function readersOf(draft: Draft, block: Block): Record<string, (line: Directive) => void> {
  const removed = (line: Directive): void =>
    block.warn(line, `"${line.name}" was removed from CoreDNS and has no effect`, 'delete the line');
  return {
    pods(line): void {
      draft.pods = readChoice(line, onlyArg(line, 'pods MODE'), ['disabled', 'insecure', 'verified']);
    },
    ttl(line): void {
      draft.ttl = readInteger(line, firstArg(line, 'ttl SECONDS'), 0, MAX_TTL);
    },
    namespaces(line): void {
      const names = expectArgs(line, 1, Infinity, 'namespaces NAMESPACE...');
      const odd = names.find((name) => !isHostLabel(name));
      if (odd !== undefined)
        block.warn(
          line,
          `no namespace can be named ${JSON.stringify(odd)}`,
          'list the names in lower case, with spaces between them',
        );
      draft.namespaces = new Set([...(draft.namespaces ?? []), ...names]);
    },
    namespace_labels(line): void {
      draft.namespaceSelector = readSelector(line);
    },
    labels(line): void {
      draft.labelSelector = readSelector(line);
    },
    noendpoints(line): void {
      draft.endpoints = !switchOn(line);
    },
    endpoint_pod_names(line): void {
      draft.endpointPodNames = switchOn(line);
    },
    zonal(line): void {
      draft.zonal = switchOn(line);
    },
    ignore(line): void {
      if (line.args.length === 0) {
        block.warn(line, '"ignore" has no effect alone', 'write it as "ignore empty_service"');
        return;
      }
      readChoice(line, firstArg(line, 'ignore empty_service'), ['empty_service']);
      draft.ignoreEmptyServices = true;
    },
    fallthrough(line): void {
      draft.fallthrough = readFallthrough(line);
    },
    multicluster(line): void {
      const zones = readZones(line, line.args);
      if (zones.length === 0)
        block.warn(line, '"multicluster" has no effect without a zone', 'name one, such as clusterset.local');
      const foreign = zones.find((zone) => !draft.zones.includes(zone));
      if (foreign) throw badValue(line, foreign, 'a zone that is also listed after "kubernetes"');
      if (zones.some(isReverse))
        block.warn(line, '"multicluster" has no effect on a reverse zone', 'list only forward zones');
      if (draft.multiclusterZones.length > 0)
        block.warn(line, 'only the last "multicluster" counts', 'list the zones on one line');
      draft.multiclusterZones = zones.filter((zone) => !isReverse(zone));
    },
    startup_timeout(line): void {
      draft.startupTimeout = readDurationOrZero(line, firstArg(line, 'startup_timeout DURATION'));
    },
    upstream: removed,
    resyncperiod: removed,
  };
}

function conflictsIn(draft: Draft, directive: Directive): CorefileError[] {
  const conflicts: [problem: string, remedy: string][] = [];
  if (draft.zones.every(isReverse)) {
    conflicts.push([
      'it has no forward zone to put names in',
      'list the cluster domain, such as cluster.local',
    ]);
  }
  if (!draft.zones.every((zone) => fitsOnWire(inZone('dns-version', zone)))) {
    conflicts.push(['a zone is too long to hold any name', 'use a shorter cluster domain']);
  }
  if (draft.namespaces && draft.namespaceSelector) {
    conflicts.push(['"namespaces" and "namespace_labels" exclude each other', 'keep one of them']);
  }
  if (!draft.endpoints && draft.zonal) {
    conflicts.push(['"zonal" needs the endpoints that "noendpoints" turns off', 'keep one of them']);
  }
  return conflicts.map(([problem, remedy]) => new CorefileError(directive, problem, remedy));
}

function warnOfTraps(draft: Draft, directive: Directive, block: Block): void {
  if (!draft.endpoints && draft.ignoreEmptyServices) {
    const problem = 'with "noendpoints" every Service looks empty, and "ignore empty_service" hides them all';
    block.warn(directive, problem, 'keep one of the two options');
  }
  const swallowed = [IPV4_REVERSE_ZONE, IPV6_REVERSE_ZONE].filter(
    (zone) =>
      closestZone(zone, draft.zones) &&
      closestZone(zone, block.zones) &&
      !closestZone(zone, draft.fallthrough),
  );
  if (swallowed.length > 0 && (block.zones.includes(ROOT) || block.directives.includes('forward'))) {
    const zones = swallowed.map((zone) => zone.slice(0, -1)).join(' ');
    block.warn(
      directive,
      'reverse lookups of every address outside the cluster are denied',
      `add "fallthrough ${zones}"`,
    );
  }
}

/** @throws AggregateError of everything that is wrong. */
export async function parseOptions(directive: Directive, block: Block): Promise<KubernetesOptions> {
  const draft: Draft = {
    zones: [...new Set(readZones(directive, directive.args, block.zones))],
    multiclusterZones: [],
    fallthrough: [],
    ttl: 5,
    pods: 'disabled',
    endpoints: true,
    endpointPodNames: false,
    ignoreEmptyServices: false,
    zonal: false,
    namespaces: undefined,
    namespaceSelector: '',
    labelSelector: '',
    startupTimeout: 5000,
  };
  const source = new SourceOptionsReader(block);
  const readers = { ...readersOf(draft, block), ...source.readers };
  const errors: unknown[] = [];
  for (const line of directive.options) {
    try {
      readOptions({ ...directive, options: [line] }, readers);
    } catch (error) {
      errors.push(error);
    }
  }
  errors.push(...conflictsIn(draft, directive), ...(await source.check()));
  if (errors.length > 0) throw new AggregateError(errors);
  warnOfTraps(draft, directive, block);
  const forward = draft.zones.filter((zone) => !isReverse(zone));
  const primaryZone =
    forward.find((zone) => !closestZone(zone, draft.multiclusterZones)) ?? (forward[0] as LowerName);
  return { ...draft, primaryZone, source: source.options };
}

/** Read by `doctor`. */
export const KUBERNETES_OPTIONS: Fact<KubernetesOptions> = { name: 'kubernetes options' };

import type { Block } from '../../chain/plugin.ts';
import {
  badValue,
  expectArgs,
  leadingArgs,
  onlyArg,
  readChoice,
  readDuration,
  readDurationOrZero,
  readInteger,
  readOptions,
  readZones,
  switchOn,
} from '../../corefile/arguments.ts';
import { CorefileError, type Directive, warnAbout } from '../../corefile/directive.ts';
import { isWithin, type LowerName, ROOT } from '../../wire/name.ts';

export const PARTITION_NAMES = ['success', 'denial'] as const;
export type PartitionName = (typeof PARTITION_NAMES)[number];

export interface PartitionOptions {
  capacity: number;
  /** Seconds. It beats `minTtl`. */
  maxTtl: number;
  minTtl: number;
  disabledZones: readonly LowerName[];
}

export interface PrefetchOptions {
  /** This many hits, with no gap longer than `maxGap` milliseconds, make an entry popular. */
  readonly hits: number;
  readonly maxGap: number;
  /** How much of its TTL a popular entry has left when it is refreshed. */
  readonly percent: number;
}

/** Times are in milliseconds, but for the TTL. */
export interface StaleOptions {
  /** No `serve_stale` asked for it, so only answers stand in, and only for an outage. */
  readonly isDefault: boolean;
  readonly window: number;
  readonly verify: boolean;
  /** Zero waits as long as `forward` does. */
  readonly verifyTimeout: number;
  readonly replyTtl: number;
  /** How long the upstream is left alone after a refresh has failed. */
  readonly recheck: number;
}

export interface CacheOptions extends Record<PartitionName, PartitionOptions> {
  readonly zones: readonly LowerName[];
  /** Milliseconds. */
  failureLifetime: number;
  prefetch: PrefetchOptions | undefined;
  stale: StaleOptions | undefined;
  preferPositive: boolean;
  keepTtl: boolean;
}

/** RFC 2181 §8. */
export const MAX_TTL = 2 ** 31 - 1;
/** RFC 9520 §3.2 and RFC 8767 §5. */
const MAX_FAILURE_MEMORY = 300_000;
const MAX_INTEGER = 2 ** 63;
const DEFAULT_CAPACITY = 9984;
const MIN_CAPACITY = 1024;
const CAPACITY_STEP = 256;

/** The timeout is that of RFC 8767 §5, just under a stub resolver's two seconds. */
const DEFAULT_STALE: StaleOptions = {
  isDefault: true,
  window: 3_600_000,
  verify: true,
  verifyTimeout: 1800,
  replyTtl: 5,
  recheck: 5000,
};

export function readCacheOptions(directive: Directive, block: Block): CacheOptions {
  const [first = '', ...rest] = directive.args;
  const ttl = /^[+-]?\d+$/.test(first) ? readTtl(directive, first, 1) : undefined;
  if (/^(\d+(ms|s|m|h))+$/.test(first)) {
    block.warn(
      directive,
      `"${first}" is read as a zone, not as a TTL`,
      'give the TTL in seconds, without a unit',
    );
  }
  const options: CacheOptions = {
    zones: readZones(directive, ttl === undefined ? directive.args : rest, block.zones),
    success: { capacity: DEFAULT_CAPACITY, maxTtl: ttl ?? 3600, minTtl: 0, disabledZones: [] },
    denial: { capacity: DEFAULT_CAPACITY, maxTtl: ttl ?? 1800, minTtl: 0, disabledZones: [] },
    failureLifetime: 5000,
    prefetch: undefined,
    stale: DEFAULT_STALE,
    preferPositive: false,
    keepTtl: false,
  };
  let policyLine: Directive | undefined;
  readOptions(directive, {
    success: (line) => readPartition(line, options.success),
    denial: (line) => readPartition(line, options.denial),
    disable(line) {
      const [name = '', ...zones] = expectArgs(line, 1, Infinity, 'disable success|denial [ZONES]');
      const partition = options[readChoice(line, name, PARTITION_NAMES)];
      if (partition.disabledZones.length > 0) {
        warnAbout(line, `it replaces the earlier "disable ${name}"`, 'name all the zones on one line');
      }
      partition.disabledZones = readZones(line, zones, [ROOT]);
    },
    servfail(line) {
      options.failureLifetime = readFailureMemory(line, onlyArg(line, 'servfail DURATION'));
    },
    prefetch(line) {
      options.prefetch = readPrefetch(line);
    },
    serve_stale(line) {
      options.stale = readStale(line);
    },
    serve_stale_policy(line) {
      readChoice(line, onlyArg(line, 'serve_stale_policy prefer_positive').toLowerCase(), [
        'prefer_positive',
      ]);
      policyLine = line;
    },
    keepttl(line) {
      options.keepTtl = switchOn(line);
    },
  });
  const asksForStale = options.stale?.isDefault === false;
  if (policyLine && !asksForStale) {
    block.warn(
      policyLine,
      '"serve_stale_policy" does nothing without "serve_stale"',
      'add that, or remove this',
    );
  }
  options.preferPositive = policyLine !== undefined && asksForStale;
  for (const zone of options.zones) {
    if (!block.zones.some((served) => isWithin(zone, served) || isWithin(served, zone))) {
      block.warn(directive, `no query for ${zone} reaches this block`, 'name a zone that the block serves');
    }
  }
  return options;
}

function readTtl(line: Directive, text: string, least: number): number {
  return Math.min(readInteger(line, text, least, MAX_INTEGER), MAX_TTL);
}

function readPartition(line: Directive, partition: PartitionOptions): void {
  const [capacity = '', maxTtl, minTtl] = leadingArgs(line, 1, 3, `${line.name} CAPACITY [TTL [MINTTL]]`);
  const wanted = readInteger(line, capacity, -MAX_INTEGER, MAX_INTEGER);
  partition.capacity = Math.max(wanted - (wanted % CAPACITY_STEP), MIN_CAPACITY);
  if (maxTtl !== undefined) partition.maxTtl = readTtl(line, maxTtl, 1);
  if (minTtl !== undefined) partition.minTtl = readTtl(line, minTtl, 0);
}

function readFailureMemory(line: Directive, text: string): number {
  const duration = readDuration(line, text);
  if (duration > MAX_FAILURE_MEMORY) throw badValue(line, text, 'a duration of at most 5m');
  return duration;
}

function readPrefetch(line: Directive): PrefetchOptions | undefined {
  const [amount = '', gap = '1m', share = '10%'] = expectArgs(
    line,
    1,
    3,
    'prefetch HITS [DURATION [PERCENT%]]',
  );
  const percent = Number(/^\+?(\d+)%$/.exec(share)?.[1]);
  if (!(percent >= 10 && percent <= 90)) throw badValue(line, share, 'a percentage from 10% to 90%');
  const prefetch = {
    hits: readInteger(line, amount, 0, MAX_INTEGER),
    maxGap: readDurationOrZero(line, gap),
    percent,
  };
  return prefetch.hits > 0 ? prefetch : undefined;
}

function readStale(line: Directive): StaleOptions | undefined {
  if (line.args[0]?.toLowerCase() === 'off') {
    expectArgs(line, 1, 1, 'serve_stale off');
    return undefined;
  }
  const [window = '1h', mode = 'immediate', ...rest] = line.args;
  const verify = readChoice(line, mode.toLowerCase(), ['immediate', 'verify']) === 'verify';
  const [timeout = '0', ttl = '0', recheck = '0', ...excess] = verify ? rest : ['0', ...rest];
  if (excess.length > 0) {
    const usage = `serve_stale DURATION ${verify ? 'verify TIMEOUT' : 'immediate'} TTL RECHECK`;
    throw new CorefileError(line, '"serve_stale" has too many arguments', `write it as "${usage}"`);
  }
  const replyTtl = readDuration(line, ttl) / 1000;
  if (!Number.isInteger(replyTtl)) throw badValue(line, ttl, 'a TTL in whole seconds, such as 30s');
  const stale = {
    isDefault: false,
    window: readDuration(line, window),
    verify,
    verifyTimeout: readDuration(line, timeout),
    replyTtl: Math.min(replyTtl, MAX_TTL),
    recheck: readFailureMemory(line, recheck),
  };
  return stale.window > 0 ? stale : undefined;
}

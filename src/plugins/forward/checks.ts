import { networkInterfaces } from 'node:os';
import { formatHostPort } from '../../base/address.ts';
import { FileError } from '../../base/text-file.ts';
import type { Block } from '../../chain/plugin.ts';
import { CorefileError } from '../../corefile/directive.ts';
import { MAX_WAITERS } from '../../upstream/admission/waiting-room.ts';
import { loopAdvice } from '../../upstream/loops/advice.ts';
import type { Target } from '../../upstream/settings.ts';
import { isWithin, type LowerName, ROOT } from '../../wire/name.ts';
import type { ForwardOptions } from './options.ts';
import { isReachableFrom, targetsOf } from './sources.ts';

const WILDCARDS = ['0.0.0.0', '::'];

/** Where FROM and the block's zones overlap. */
export function forwardedZones({ from }: ForwardOptions, block: Block): LowerName[] {
  const overlaps = from.flatMap((own) =>
    block.zones.flatMap((zone) => (isWithin(own, zone) ? [own] : isWithin(zone, own) ? [zone] : [])),
  );
  return [...new Set(overlaps)];
}

function isLocal(host: string): boolean {
  if (/^127\.[\d.]+$/.test(host) || host === '::1' || WILDCARDS.includes(host)) return true;
  try {
    return Object.values(networkInterfaces()).some((all) => all?.some(({ address }) => address === host));
  } catch {
    // Some sandboxes hide the interfaces. A loop is then still found at run time.
    return false;
  }
}

function isThisBlock({ host, port }: Target, { keys, settings: { bindAddresses, view } }: Block): boolean {
  if (view || !keys.some((key) => key.port === port)) return false;
  const everywhere =
    bindAddresses.length === 0 || bindAddresses.some((address) => WILDCARDS.includes(address));
  return everywhere ? isLocal(host) : bindAddresses.includes(host);
}

/** A name that is rewritten out of the block's zones comes back to another block. */
function mayRewriteAway(block: Block): boolean {
  return block.directives.includes('rewrite') && !block.zones.includes(ROOT);
}

function readTargets({ line, sources }: ForwardOptions, block: Block): Target[] {
  try {
    return targetsOf(sources, (problem) => block.warn(line, problem, 'correct or remove that line'));
  } catch (error) {
    if (!(error instanceof FileError)) throw error;
    throw new CorefileError(
      line,
      error.message,
      'give an IP address, or a file in the format of resolv.conf',
    );
  }
}

/** Reads the files that TO names. @throws CorefileError unless they leave something to forward to. */
export function checkTargets(options: ForwardOptions, block: Block): void {
  const { line, settings } = options;
  const targets = readTargets(options, block);
  if (targets.length === 0 && options.sources.length === line.args.length - 1) {
    const files = line.args.slice(1).join(', ');
    throw new CorefileError(
      line,
      `no nameservers found in ${files}`,
      'add a "nameserver" line, or give an address',
    );
  }
  for (const target of targets) {
    const upstream = `upstream ${formatHostPort(target)}`;
    if (!isReachableFrom(target.host, settings.sourceAddress)) {
      block.warn(
        line,
        `${upstream} cannot be reached from ${settings.sourceAddress}`,
        'use one address family',
      );
    } else if (isThisBlock(target, block) && !mayRewriteAway(block)) {
      block.warn(
        line,
        `${upstream} is this server itself, so no query can be answered by it`,
        loopAdvice(target).remedy,
      );
    }
  }
}

export function usesTls({ sources }: ForwardOptions): boolean {
  return sources.some((source) => source.kind !== 'file' && source.target.tlsName !== undefined);
}

function shadows(earlier: ForwardOptions, zone: LowerName): boolean {
  const passesOn = earlier.nextRcodes.length > 0 || earlier.nextOnNodata || earlier.except.length > 0;
  return !passesOn && earlier.from.some((from) => isWithin(zone, from));
}

/** Warns of whatever in one line has no effect. */
export function warnOfDeadOptions(
  options: ForwardOptions,
  all: readonly ForwardOptions[],
  block: Block,
): void {
  const { line, sources, settings } = options;
  const warn = (names: readonly string[], problem: string, remedy: string): void => {
    const option = line.options.find(({ name }) => names.includes(name));
    if (option) block.warn(option, `"${option.name}" ${problem}`, remedy);
  };
  const zones = forwardedZones(options, block);
  const shadow = all
    .slice(0, all.indexOf(options))
    .find((earlier) => zones.every((zone) => shadows(earlier, zone)));
  if (zones.length === 0) {
    block.warn(
      line,
      `${line.args[0]} lies outside this block's zones`,
      'move the line to a block that has that zone',
    );
  } else if (shadow) {
    block.warn(
      line,
      `line ${shadow.line.line} takes all its names, since the first match wins`,
      'put this line first',
    );
  }
  if (!usesTls(options)) {
    warn(
      ['tls', 'tls_servername'],
      'has no effect, and queries go out in clear text',
      'write the upstreams as tls://ADDRESS',
    );
  }
  if (!sources.some((source) => source.kind !== 'file' && source.target.httpPath))
    warn(['doh_method'], 'has no effect, since no upstream speaks HTTPS', 'remove it');
  if (!sources.some(({ kind }) => kind === 'name')) {
    warn(['resolver'], 'has no effect, since no upstream is a host name', 'remove it');
  }
  if (options === all.at(-1)) {
    warn(['next', 'next_on_nodata'], 'has no effect in the last "forward"', 'add another "forward" after it');
  }
  if (settings.transport === 'tcp')
    warn(['prefer_udp'], 'has no effect beside "force_tcp"', 'remove one of them');
  if (Number.isFinite(settings.maxConcurrent) && settings.maxConcurrent > MAX_WAITERS) {
    warn(
      ['max_concurrent'],
      `is above the ${MAX_WAITERS} queries that may wait in one server`,
      'lower or remove it',
    );
  }
}

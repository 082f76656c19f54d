import { formatHostPort, type HostPort, isLoopback } from '../../base/address.ts';
import { targetsOf } from '../../plugins/forward/sources.ts';
import { isWildcard } from '../../transport/channel.ts';
import { loopAdvice } from '../../upstream/loops/advice.ts';
import type { Target } from '../../upstream/settings.ts';
import { type CorefileSummary, type Forward, placeOf } from './configuration.ts';
import type { FindingList } from './findings.ts';
import { suggestRateLimits } from './upstream-quotas.ts';

export interface ConfiguredUpstream {
  readonly target: Target;
  /** The first line that forwards to it. */
  readonly forward: Forward;
}

/** Whether the upstream is the very listener whose block forwards to it. */
function isOwnListener({ target, forward }: ConfiguredUpstream, servers: readonly HostPort[]): boolean {
  return forward.listeners.some(({ host, port }) => {
    if (port !== target.port) return false;
    if (host !== '' && !isWildcard(host)) return host === target.host;
    return (
      isLoopback(target.host) || servers.some((server) => formatHostPort(server) === formatHostPort(target))
    );
  });
}

/** The Corefile's upstreams, apart from those that are the server itself. Those are reported. It contacts nothing. */
export function sortUpstreams(
  { forwards }: CorefileSummary,
  servers: readonly HostPort[],
  notes: FindingList,
): { outside: ConfiguredUpstream[]; loops: boolean } {
  const outside = new Map<string, ConfiguredUpstream>();
  const looping = new Set<string>();
  const all = forwards.flatMap((forward) => readableTargets(forward).map((target) => ({ target, forward })));
  suggestRateLimits(all, notes);
  for (const upstream of all) {
    const { target, forward } = upstream;
    const address = formatHostPort(target);
    // One address may work for one line and fail for another, whose name, path or authority is wrong.
    const key = JSON.stringify([
      address,
      target.tlsName,
      target.httpPath,
      target.tlsName && forward.tlsFiles,
    ]);
    if (!isOwnListener(upstream, servers)) outside.set(key, outside.get(key) ?? upstream);
    else if (forward.mayTakeAnotherWay) {
      notes.skip(
        'upstreams',
        `${placeOf(forward.line)} forwards to the server itself, behind a "rewrite" or "view"`,
      );
    } else if (!looping.has(address)) {
      looping.add(address);
      const { cause, remedy } = loopAdvice(target);
      const text = `${placeOf(forward.line)} forwards to ${address}, where the server itself listens`;
      notes.problem('upstreams', `${text}: ${cause}`, remedy);
      notes.clue('loop', 'seen', text, remedy);
    }
  }
  return {
    outside: [...outside.values()].filter(({ target }) => !looping.has(formatHostPort(target))),
    loops: looping.size > 0,
  };
}

function readableTargets({ sources }: Forward): Target[] {
  try {
    return targetsOf(sources, () => undefined);
  } catch {
    // The check of resolv.conf reports it.
    return [];
  }
}

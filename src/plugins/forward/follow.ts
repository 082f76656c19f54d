import type { Timer } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { watchFile } from '../../base/file-watch.ts';
import type { Forwarder } from '../../upstream/forwarder.ts';
import { MAX_UPSTREAMS, targetsOf, type UpstreamSource } from './sources.ts';

const POLL_INTERVAL = 1000;

/**
 * Gives the forwarder its upstreams, now and whenever a resolv.conf among the sources changes. A file
 * that is missing or empty, as while it is being rewritten, leaves them as they are.
 */
export function followSources(sources: readonly UpstreamSource[], forwarder: Forwarder): Timer {
  const { clock, log } = forwarder.context.runtime;
  const addresses = (): string => forwarder.upstreams.map(({ address }) => address).join(' ');

  function load(warn: (problem: string) => void): void {
    const targets = targetsOf(sources, warn);
    if (targets.length === 0 && forwarder.upstreams.length > 0) throw new Error('no nameservers found');
    if (targets.length > MAX_UPSTREAMS) {
      log.warning(`there are ${targets.length} upstreams, and only the first ${MAX_UPSTREAMS} are used`);
    }
    forwarder.setTargets(targets.slice(0, MAX_UPSTREAMS));
  }

  function reload(path: string): void {
    const before = addresses();
    try {
      load((problem) => log.warning(problem));
      if (addresses() !== before) log.info(`${path} has changed; now forwarding to ${addresses()}`);
    } catch (error) {
      log.warning(`${path} has changed, but ${messageOf(error)}; still forwarding to ${before}`);
    }
  }

  const paths = sources.flatMap((source) => (source.kind === 'file' ? [source.path] : []));
  const watches = paths.map((path) => watchFile(clock, path, POLL_INTERVAL, () => reload(path)));
  const cancel = (): void => {
    for (const watch of watches) watch.cancel();
  };
  try {
    // Checking the Corefile has already warned of bad lines.
    load(() => {});
  } catch (error) {
    cancel();
    throw error;
  }
  return { cancel };
}

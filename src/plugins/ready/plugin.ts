import { READINESS, type Readiness } from '../../chain/capabilities.ts';
import type { Capability, Configure, HttpReply } from '../../chain/plugin.ts';
import {
  expectArgs,
  onlyArg,
  onlyOne,
  readChoice,
  readListenAddress,
  readOptions,
} from '../../corefile/arguments.ts';

/** Each block with `ready` tells which of its plugins are not ready. Every address reports them all. */
const WAITING: Capability<() => string[]> = { name: 'plugins that are not ready' };

const MONITORS = ['until-ready', 'continuously'] as const;

export const configure: Configure = (directives) => {
  const directive = onlyOne(directives);
  const [addressText = ':8181'] = expectArgs(directive, 0, 1, 'ready [ADDRESS]');
  const address = readListenAddress(directive, addressText);
  let latches = true;
  readOptions(directive, {
    monitor: (line) => {
      latches = readChoice(line, onlyArg(line, `monitor ${MONITORS.join('|')}`), MONITORS) === 'until-ready';
    },
  });

  return async (host) => {
    // Server-wide directives start later than this one.
    let watched: readonly Readiness[] | undefined;
    let phase: 'starting' | 'serving' | 'ending' = 'starting';
    let lastLogged = '';
    host.provide(WAITING, () => {
      const waiting = (watched ?? host.provided(READINESS)).filter((plugin) => !plugin.isReady());
      if (latches) watched = waiting;
      return waiting.map(({ plugin }) => plugin);
    });
    host.onServing(() => {
      phase = 'serving';
    });
    host.onShutdown(() => {
      phase = 'ending';
    });

    function report(): HttpReply {
      if (phase === 'ending') return { status: 503, body: 'Shutting down' };
      const names = [...new Set(host.provided(WAITING, 'server').flatMap((waiting) => waiting()))]
        .sort()
        .join(',');
      if (names && names !== lastLogged) host.log.info(`Plugins not ready: "${names}"`);
      lastLogged = names;
      if (names || phase === 'starting') return { status: 503, body: names || 'Starting' };
      return { status: 200, body: 'OK' };
    }
    await host.serveHttp(address, '/ready', report);
  };
};

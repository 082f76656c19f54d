import { formatHostPort } from '../../base/address.ts';
import { sleep } from '../../base/clock.ts';
import { HEALTH } from '../../chain/capabilities.ts';
import type { Configure } from '../../chain/plugin.ts';
import {
  allAsOne,
  expectArgs,
  onlyArg,
  readDurationOrZero,
  readListenAddress,
  readOptions,
} from '../../corefile/arguments.ts';
import { probeSelf } from './self-probe.ts';

export const configure: Configure = (directives) => {
  const directive = allAsOne(directives);
  const [addressText = ':8080'] = expectArgs(directive, 0, 1, 'health [ADDRESS]');
  const address = readListenAddress(directive, addressText);
  let lameduck = { text: '', duration: 0 };
  readOptions(directive, {
    lameduck: (line) => {
      const text = onlyArg(line, 'lameduck DURATION');
      lameduck = { text, duration: readDurationOrZero(line, text) };
    },
  });

  return async (host) => {
    await host.serveHttp(address, '/health', () => {
      const problem = host
        .provided(HEALTH)
        .map((check) => check())
        .find(Boolean);
      return problem ? { status: 503, body: problem } : { status: 200, body: 'OK' };
    });
    await host.share(`health probe ${formatHostPort(address)}`, (runtime) => probeSelf(address, runtime));
    if (lameduck.duration === 0) return;
    host.onShutdown(() => {
      host.log.info(`Going into lameduck mode for ${lameduck.text}`);
      return sleep(host.clock, lameduck.duration);
    });
  };
};

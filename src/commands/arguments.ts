import type { HostPort } from '../base/address.ts';
import { parseDuration } from '../base/duration.ts';
import { isIpWithZone } from '../net/resolv-conf.ts';
import { parseEndpoint } from '../plugins/forward/sources.ts';
import { type LowerName, parseLowerName } from '../wire/name.ts';
import { UsageError } from './flags.ts';

const LONGEST_TIMEOUT = 60_000;

/** Never a host name: looking it up would rely on the DNS that is in question. */
export function serverArgument(what: string, text: string): HostPort {
  const server = parseEndpoint(text.replace(/^@/, ''));
  if (server && isIpWithZone(server.host)) return server;
  throw new UsageError(
    `${what} must be an IP address, such as 10.96.0.10 or [fd00::a]:1053, not ${JSON.stringify(text)}`,
  );
}

export function nameArgument(what: string, text: string): LowerName {
  const name = parseLowerName(text);
  if (name) return name;
  throw new UsageError(`${what} takes a domain name, not ${JSON.stringify(text)}`);
}

export function timeoutArgument(text: string): number {
  const timeout = parseDuration(text) ?? 0;
  if (timeout >= 1 && timeout <= LONGEST_TIMEOUT) return timeout;
  throw new UsageError(`-timeout takes a duration from 1ms to 1m, not ${JSON.stringify(text)}`);
}

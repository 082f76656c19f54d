import { existsSync } from 'node:fs';
import { isIP } from 'node:net';
import { type HostPort, parseHostPort } from '../../base/address.ts';
import { badValue } from '../../corefile/arguments.ts';
import { CorefileError, type Directive, warnAbout } from '../../corefile/directive.ts';
import { quoted } from '../../corefile/problems.ts';
import { isIpWithZone, readResolvConf } from '../../net/resolv-conf.ts';
import type { Target } from '../../upstream/settings.ts';

/** CoreDNS takes 15 words, each of which may be a file or a host with several addresses. */
export const MAX_UPSTREAMS = 64;
const DNS_PORT = 53;
const TLS_PORT = 853;
const HOST_NAME = /^(?:[\w-]{1,63}\.)*[a-z][\w-]{0,62}\.?$/i;

/** One word of TO. The host of a `name` is still to be looked up. */
export type UpstreamSource =
  | { readonly kind: 'address' | 'name'; readonly target: Target }
  | { readonly kind: 'file'; readonly path: string };

export function parseEndpoint(text: string, defaultPort = DNS_PORT): HostPort | undefined {
  const endpoint = isIpWithZone(text) ? { host: text, port: defaultPort } : parseHostPort(text, defaultPort);
  return endpoint?.port ? endpoint : undefined;
}

/** Undefined for an address whose port is none, which CoreDNS takes for an upstream that never answers. */
export function parseSource(
  line: Directive,
  text: string,
  tlsServerName: string | undefined,
  resolvePath: (path: string) => string,
): UpstreamSource | undefined {
  const [, scheme, rest = text] = /^([a-z0-9]+):\/\/(.*)$/s.exec(text) ?? [];
  if (scheme !== undefined && scheme !== 'dns' && scheme !== 'tls') {
    throw new CorefileError(line, `${scheme}:// upstreams are not supported`, 'use dns:// or tls://');
  }
  // After tls://, a percent sign brings the server's name and not an IPv6 zone.
  const ownName = scheme === 'tls' ? /%([^:\]]+)/.exec(rest)?.[1] : undefined;
  const place = (ownName ? rest.replace(`%${ownName}`, '') : rest).replace(
    /:domain(-s)?$/,
    (_, secure) => `:${secure ? TLS_PORT : DNS_PORT}`,
  );
  const endpoint = parseEndpoint(place, scheme === 'tls' ? TLS_PORT : DNS_PORT);
  const isAddress = endpoint !== undefined && isIpWithZone(endpoint.host);
  if (!endpoint && isIpWithZone(/^\[?(.*?)\]?:[^:]*$/s.exec(place)?.[1] ?? '')) {
    warnAbout(
      line,
      `${quoted(text)} has no valid port and is passed over`,
      'write each upstream as IP:PORT, with spaces between',
    );
    return undefined;
  }
  if (!isAddress && (/\/|\.conf$/.test(rest) || existsSync(resolvePath(rest)))) {
    if (scheme === 'tls')
      warnAbout(line, `the nameservers of ${rest} are asked in clear text`, 'name them here');
    return { kind: 'file', path: resolvePath(rest) };
  }
  if (!endpoint || !(isAddress || HOST_NAME.test(endpoint.host))) {
    throw badValue(
      line,
      text,
      'an IP address or a host name, with a port if need be, or the path of a resolv.conf',
    );
  }
  const tlsName =
    scheme === 'tls' ? (ownName ?? tlsServerName ?? endpoint.host).replace(/\.$/, '') : undefined;
  return { kind: isAddress ? 'address' : 'name', target: { ...endpoint, tlsName, file: undefined } };
}

/**
 * The upstreams that the sources name at this moment, in written order.
 * @throws FileError
 */
export function targetsOf(sources: readonly UpstreamSource[], warn: (problem: string) => void): Target[] {
  return sources.flatMap((source) => {
    if (source.kind !== 'file') return [source.target];
    // The kubelet mounts a directory where a hostPath was missing.
    if (existsSync(`${source.path}/.`)) {
      warn(`${source.path} is a directory, and names no upstream`);
      return [];
    }
    const { nameservers, problems } = readResolvConf(source.path);
    if (problems[0]) warn(`${source.path}, ${problems[0]}`);
    return nameservers.map((host) => ({ host, port: DNS_PORT, tlsName: undefined, file: source.path }));
  });
}

/** Whether a socket bound to `sourceAddress` can reach the host. Any host name can. */
export function isReachableFrom(host: string, sourceAddress: string | undefined): boolean {
  return (
    sourceAddress === undefined || !isIpWithZone(host) || host.includes(':') === (isIP(sourceAddress) === 6)
  );
}

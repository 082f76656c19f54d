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
const DEFAULT_PORTS: ReadonlyMap<string, number> = new Map([
  ['dns', DNS_PORT],
  ['tls', TLS_PORT],
  ['https', 443],
]);
const SERVICE_PORTS: Readonly<Record<string, number>> = {
  domain: DNS_PORT,
  'domain-s': TLS_PORT,
  https: 443,
};
const DOH_PATH = '/dns-query';
const HOST_NAME = /^(?:[\w-]{1,63}\.)*[a-z][\w-]{0,62}\.?$/i;

/** One word of TO. The host of a `name` is still to be looked up. */
export type UpstreamSource =
  | { readonly kind: 'address' | 'name'; readonly target: Target }
  | { readonly kind: 'file'; readonly path: string };

export function parseEndpoint(text: string, defaultPort = DNS_PORT): HostPort | undefined {
  const endpoint = isIpWithZone(text) ? { host: text, port: defaultPort } : parseHostPort(text, defaultPort);
  return endpoint?.port ? endpoint : undefined;
}

function splitUrl(line: Directive, text: string, rest: string): [place: string, path: string] {
  const [, place, path = '/'] = /^([^/]+)(\/[!-"$-z~]*)?$/.exec(rest) ?? [];
  if (!place) throw badValue(line, text, 'https://HOST, with a port and a path if need be');
  return [place, path === '/' ? DOH_PATH : path];
}

/** Undefined for an address whose port is none, which CoreDNS takes for an upstream that never answers. */
export function parseSource(
  line: Directive,
  text: string,
  tlsServerName: string | undefined,
  resolvePath: (path: string) => string,
): UpstreamSource | undefined {
  const [, scheme = 'dns', whole = text] = /^([a-z0-9]+):\/\/(.*)$/s.exec(text) ?? [];
  if (!DEFAULT_PORTS.has(scheme)) {
    throw new CorefileError(
      line,
      `${scheme}:// upstreams are not supported`,
      'use dns://, tls:// or https://',
    );
  }
  const isEncrypted = scheme !== 'dns';
  const [rest, httpPath] = scheme === 'https' ? splitUrl(line, text, whole) : [whole];
  // After tls:// and https://, a percent sign brings the server's name and not an IPv6 zone.
  const ownName = isEncrypted ? /%([^:\]]+)/.exec(rest)?.[1] : undefined;
  const place = (ownName ? rest.replace(`%${ownName}`, '') : rest).replace(
    /:(domain|domain-s|https)$/,
    (_, service) => `:${SERVICE_PORTS[service]}`,
  );
  const endpoint = parseEndpoint(place, DEFAULT_PORTS.get(scheme));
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
    if (isEncrypted) warnAbout(line, `the nameservers of ${rest} are asked in clear text`, 'name them here');
    return { kind: 'file', path: resolvePath(rest) };
  }
  if (!endpoint || !(isAddress || HOST_NAME.test(endpoint.host))) {
    throw badValue(
      line,
      text,
      'an IP address or a host name, with a port if need be, or the path of a resolv.conf',
    );
  }
  const tlsName = isEncrypted ? (ownName ?? tlsServerName ?? endpoint.host).replace(/\.$/, '') : undefined;
  return {
    kind: isAddress ? 'address' : 'name',
    target: { ...endpoint, tlsName, httpPath, file: undefined },
  };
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

import { join } from 'node:path';
import { parseAddress, parseHostPort } from '../base/address.ts';
import { messageOf } from '../base/errors.ts';
import { FileError, readTextFile } from '../base/text-file.ts';

/** The two keys of the kube-dns ConfigMap that node-cache reads. */
export interface KubeDnsConfig {
  readonly stubDomains: ReadonlyMap<string, readonly string[]>;
  readonly upstreamNameservers: readonly string[];
}

export const NO_KUBE_DNS_CONFIG: KubeDnsConfig = { stubDomains: new Map(), upstreamNameservers: [] };

/** A ConfigMap cannot be larger. */
const MAX_FILE_BYTES = 1 << 20;
const MAX_UPSTREAMS = 3;
/** These words are pasted into a Corefile, so nothing that it would read as syntax may pass. */
const DOMAIN = /^(?=.{1,254}$)[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*\.?$/i;

function readKey<T>(directory: string, key: string, interpret: (value: unknown) => T): T | undefined {
  const path = join(directory, key);
  try {
    const text = readTextFile(path, MAX_FILE_BYTES).trim();
    const value: unknown = text === '' ? null : JSON.parse(text);
    return value === null ? undefined : interpret(value);
  } catch (error) {
    if (!(error instanceof FileError)) throw new Error(`${path}: ${messageOf(error)}`);
    if (error.code === 'ENOENT') return undefined;
    throw error;
  }
}

function toServers(value: unknown): string[] {
  if (!Array.isArray(value)) throw new Error(`${JSON.stringify(value)} is not a list such as ["192.0.2.1"]`);
  for (const server of value) {
    const parsed = typeof server === 'string' ? parseHostPort(server, 53) : undefined;
    if (!parsed || parsed.port === 0 || !parseAddress(parsed.host)) {
      throw new Error(`${JSON.stringify(server)} is not an IP address with an optional port`);
    }
  }
  return value;
}

function toStubDomains(value: unknown): Map<string, string[]> {
  if (typeof value !== 'object' || Array.isArray(value)) {
    throw new Error('it is not a map such as {"corp.example": ["192.0.2.1"]}');
  }
  return new Map(
    Object.entries(value as object).map(([domain, list]) => {
      if (!DOMAIN.test(domain)) throw new Error(`${JSON.stringify(domain)} is not a domain name`);
      const servers = toServers(list);
      if (servers.length === 0) throw new Error(`${domain} has no server`);
      return [domain, servers];
    }),
  );
}

function toUpstreams(value: unknown): string[] {
  const servers = toServers(value);
  if (servers.length > MAX_UPSTREAMS) throw new Error(`it lists more than ${MAX_UPSTREAMS} servers`);
  return servers;
}

/** A missing directory or key counts as empty, since the ConfigMap is optional. */
export function readKubeDnsConfig(directory: string): KubeDnsConfig {
  return {
    stubDomains: readKey(directory, 'stubDomains', toStubDomains) ?? new Map(),
    upstreamNameservers: readKey(directory, 'upstreamNameservers', toUpstreams) ?? [],
  };
}

import { formatHostPort, type HostPort } from '../../base/address.ts';
import { codeOf, messageOf } from '../../base/errors.ts';
import { CorefileError } from '../../corefile/directive.ts';
import type { ForwardOptions } from './options.ts';
import { isReachableFrom, type UpstreamSource } from './sources.ts';

const LOOKUP_LIMITS = { timeout: 2000, tries: 2 };

async function lookUp(name: string, resolvers: readonly HostPort[]): Promise<string[]> {
  const dns = await import('node:dns/promises');
  if (resolvers.length === 0) return (await dns.lookup(name, { all: true })).map(({ address }) => address);
  const resolver = new dns.Resolver(LOOKUP_LIMITS);
  resolver.setServers(resolvers.map(formatHostPort));
  const results = await Promise.allSettled([resolver.resolve4(name), resolver.resolve6(name)]);
  if (results[0].status === 'rejected' && results[1].status === 'rejected') throw results[0].reason;
  return results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
}

/** Replaces each host name with its addresses, in an order that is the same at each reload. */
export async function resolveHostNames({
  line,
  sources,
  resolvers,
  settings,
}: ForwardOptions): Promise<UpstreamSource[]> {
  async function resolve(source: UpstreamSource): Promise<UpstreamSource[]> {
    if (source.kind !== 'name') return [source];
    const { target } = source;
    try {
      const hosts = (await lookUp(target.host, resolvers)).filter((host) =>
        isReachableFrom(host, settings.sourceAddress),
      );
      if (hosts.length === 0) throw new Error('no address of the family of source_address');
      hosts.sort().sort((left, right) => Number(left.includes(':')) - Number(right.includes(':')));
      return hosts.map((host) => ({ kind: 'address', target: { ...target, host } }));
    } catch (error) {
      throw new CorefileError(
        line,
        `"${target.host}" is no file, and no host that can be found (${codeOf(error) ?? messageOf(error)})`,
        'give its address, or a "resolver" that knows it',
      );
    }
  }
  return (await Promise.all(sources.map(resolve))).flat();
}

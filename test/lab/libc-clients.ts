import { join } from 'node:path';
import { run } from './child.ts';
import type { Host } from './node-site.ts';
import type { Need } from './programs.ts';
import { scratchDirectory } from './resources.ts';

export const LIBC_CLIENTS: readonly Need[] = ['gcc', 'musl-gcc'];

/** One getaddrinfo call inside a pod: the sorted addresses, `not found` or `try again`. */
export type Resolver = (pod: Host, name: string) => Promise<string>;

export async function compileResolver(libc: 'glibc' | 'musl'): Promise<Resolver> {
  const program = join(scratchDirectory(), 'look-up');
  const source = join(import.meta.dirname, '../clients/look-up.c');
  await run([...(libc === 'musl' ? ['musl-gcc', '-static'] : ['gcc']), '-o', program, source]);
  return async (pod, name) => {
    const line = (await pod.namespace.run([program, name])).trim();
    return /\d/.test(line) ? line.split(' ').sort().join(' ') : line;
  };
}

/** What kubelet writes for `dnsPolicy: ClusterFirst`, but so patient that a busy machine causes no second try. */
export function podResolvConf(
  server: string,
  namespace: string,
  more: readonly string[] = [],
  ndots = 5,
): string {
  const search = [`${namespace}.svc.cluster.local`, 'svc.cluster.local', 'cluster.local', ...more].join(' ');
  return `nameserver ${server}\nsearch ${search}\noptions ndots:${ndots} timeout:20\n`;
}

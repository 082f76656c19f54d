import type { Target } from '../settings.ts';

export interface LoopAdvice {
  readonly cause: string;
  readonly remedy: string;
}

/** What most often lies behind an upstream that leads back to this server. */
export function loopAdvice({ host, file }: Target): LoopAdvice {
  const source = file ?? 'the Corefile';
  const pointAway = 'give the kubelet a --resolv-conf that lists the real resolvers, or name them in forward';
  if (host === '127.0.0.53' || host === '127.0.0.54') {
    return {
      cause: `${source} names systemd-resolved's stub, whose address in a pod is this server's own`,
      remedy:
        "set the kubelet's --resolv-conf to /run/systemd/resolve/resolv.conf, or name the real resolvers in forward",
    };
  }
  if (host === '127.0.0.11') {
    return {
      cause: `${source} names Docker's embedded resolver, whose address in a pod is this server's own`,
      remedy: pointAway,
    };
  }
  if (host.startsWith('127.') || host === '::1') {
    return {
      cause: `${source} names a loopback address, which is this server or a local resolver that asks it`,
      remedy: pointAway,
    };
  }
  return {
    cause: `${source} names the cluster's own DNS, or a resolver that forwards to it`,
    remedy: 'forward to a resolver outside the cluster, or have that one send only cluster names here',
  };
}

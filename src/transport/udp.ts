import { codeOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Libc } from '../platform/libc.ts';
import { BatchedUdpSocket } from './batched-udp.ts';
import { type Binding, isWildcard, type Listener, type Receiver } from './channel.ts';

export function combineListeners(listeners: readonly Listener[]): Listener {
  return {
    async stopReceiving(): Promise<void> {
      await Promise.all(listeners.map((listener) => listener.stopReceiving()));
    },
    close(): void {
      for (const listener of listeners) listener.close();
    },
  };
}

/** As in Go, any wildcard means both address families. */
async function bindEachFamily(
  binding: Binding,
  bind: (binding: Binding) => Listener | Promise<Listener>,
): Promise<Listener> {
  const listeners: Listener[] = [];
  const everywhere = binding.host === '' || isWildcard(binding.host);
  for (const host of everywhere ? ['0.0.0.0', '::'] : [binding.host]) {
    try {
      listeners.push(await bind({ ...binding, host }));
    } catch (error) {
      if (host === '::' && codeOf(error) === 'EAFNOSUPPORT') continue;
      combineListeners(listeners).close();
      throw error;
    }
  }
  return combineListeners(listeners);
}

/** Batched with `libc`, through `node:dgram` without. */
export function listenUdp(
  libc: Libc | undefined,
  binding: Binding,
  receiver: Receiver,
  runtime: Runtime,
): Promise<Listener> {
  return bindEachFamily(binding, async (one) => {
    if (libc) return new BatchedUdpSocket(libc, one, receiver, runtime);
    const { listenDgram } = await import('./dgram-udp.ts');
    return combineListeners(await listenDgram(one, receiver, runtime));
  });
}

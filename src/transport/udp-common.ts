import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';

/** Asked of the kernel for each direction, to ride out a burst. It grants at most `net.core.rmem_max`. */
export const UDP_BUFFER_SIZE = 4 << 20;

export function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}

export function unsentReplies({ metrics }: Pick<Runtime, 'metrics'>): Cell {
  const name = 'truename_udp_unsent_replies_total';
  return metrics.counter({ name, help: 'UDP replies that the kernel would not take.' }).with();
}

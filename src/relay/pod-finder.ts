import { messageOf } from '../base/errors.ts';
import { listOf } from '../base/json-fields.ts';
import type { Runtime } from '../base/runtime.ts';
import type { ApiClient } from '../cluster/api/api-client.ts';
import { RequestLimits } from '../cluster/api/request-limits.ts';
import { pathOf, Skipped, slim } from '../cluster/kinds.ts';
import type { Pod } from '../cluster/objects.ts';
import { Refusal } from './protocol.ts';

const LIMITS = { qps: 2, burst: 4, maxInflight: 1 } as const;

/** Gives the function that lists one node's pods once, for an operator's question. It starts no watch. */
export function podFinder(
  client: ApiClient,
  { clock }: Runtime,
  signal: AbortSignal,
): (node: string) => Promise<Pod[]> {
  const limits = new RequestLimits(clock, LIMITS);
  return async (node) => {
    if (!node) throw new Refusal(403, 'the token names no node');
    await limits.enter(signal).catch(() => {
      throw new Refusal(429, 'too many nodes ask for their pods');
    });
    try {
      // From the API server's cache, which has an index by node.
      const query = { fieldSelector: `spec.nodeName=${node}`, resourceVersion: '0' };
      const { items } = await client.json({
        path: pathOf('pods'),
        query,
        signal,
        patience: 5000,
        maxBytes: 32 << 20,
      });
      return listOf(items, 'items')
        .map((item) => slim('pods', item))
        .filter((pod): pod is Pod => !(pod instanceof Skipped));
    } catch (error) {
      throw new Refusal(503, `the relay cannot list pods: ${messageOf(error)}`);
    } finally {
      limits.leave();
    }
  };
}

import { messageOf } from '../base/errors.ts';
import { fieldsOf, listOf } from '../base/json-fields.ts';
import type { Runtime } from '../base/runtime.ts';
import type { ApiClient } from '../cluster/api/api-client.ts';
import { RequestLimits } from '../cluster/api/request-limits.ts';
import { Refusal } from './protocol.ts';

const LIMITS = { qps: 50, burst: 50, maxInflight: 8 } as const;

/** Gives the function that takes the taints with this key, and nothing else, off a node. */
export function taintRemover(
  client: ApiClient,
  key: string,
  runtime: Runtime,
  signal: AbortSignal,
): (node: string) => Promise<void> {
  const limits = new RequestLimits(runtime.clock, LIMITS);
  const removals = runtime.metrics.counter({
    name: 'truename_relay_taint_removals_total',
    help: "Attempts to remove a node's start-up taint, by result.",
    labels: ['result'],
  });

  function patch(node: string, operations: readonly object[]): ReturnType<ApiClient['json']> {
    return client.json({
      method: 'PATCH',
      path: `/api/v1/nodes/${encodeURIComponent(node)}`,
      headers: { 'content-type': 'application/json-patch+json' },
      body: operations,
      signal,
      patience: 5000,
      maxBytes: 4 << 20,
    });
  }

  async function remove(node: string): Promise<'removed' | 'absent'> {
    // An empty patch writes nothing and returns the node, so the role needs no other verb.
    const { spec } = await patch(node, []);
    const taints = listOf(fieldsOf(spec, 'spec').taints, 'spec.taints');
    const paths = taints.flatMap((taint, index) =>
      fieldsOf(taint, 'a taint').key === key ? `/spec/taints/${index}` : [],
    );
    if (paths.length === 0) return 'absent';
    // If someone has changed the list meanwhile, the test fails the whole patch, and the node asks again.
    await patch(
      node,
      paths.reverse().flatMap((path) => [
        { op: 'test', path: `${path}/key`, value: key },
        { op: 'remove', path },
      ]),
    );
    runtime.log.info(`removed the taint ${key} from node ${node}`);
    return 'removed';
  }

  return async (node) => {
    if (!node)
      throw new Refusal(
        403,
        'the token names no node; it must be bound to a pod, on Kubernetes 1.30 or later',
      );
    await limits.enter(signal).catch(() => {
      throw new Refusal(429, 'too many nodes wait for their taint to be removed');
    });
    try {
      removals.with(await remove(node)).value++;
    } catch (error) {
      removals.with('error').value++;
      throw new Refusal(503, `the relay cannot remove the taint ${key}: ${messageOf(error)}`);
    } finally {
      limits.leave();
    }
  };
}

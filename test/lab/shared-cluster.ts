import { Cluster } from './cluster.ts';
import { httpRequest } from './http.ts';

let shared: Promise<Cluster> | undefined;

async function join(): Promise<Cluster> {
  const socketPath = process.env.TRUENAME_LAB_BROKER;
  if (!socketPath) throw new Error('only vitest has a shared cluster; call ControlPlane.start() instead');
  const { status, body } = await httpRequest('http://localhost/', { socketPath, signal: undefined });
  if (status !== 200) throw new Error(`the shared control plane did not start: ${body}`);
  return new Cluster(JSON.parse(body));
}

/**
 * The one control plane of this test run, with the EndpointSlice controller. Other suites use it at the
 * same time: keep to `newNamespace` and `newPodAddress`, and let the API server pick cluster IPs.
 */
export function sharedCluster(): Promise<Cluster> {
  shared ??= join();
  return shared;
}

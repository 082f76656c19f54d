import type { FaultProxy } from '../test/lab/fault-proxy.ts';

const RESOURCES = ['services', 'endpointslices'];

/** Answers a server's next watches with 410 Gone. The returned function tells whether it has listed and watches again. */
export function expireWatches(proxy: FaultProxy, resources: readonly string[] = RESOURCES): () => boolean {
  proxy.requests.length = 0;
  for (const resource of resources) {
    proxy.inject((request) => request.isWatch && request.resource === resource, { errorEvent: 410 });
  }
  proxy.cutConnections();
  return () =>
    resources.every((resource) => {
      const requests = proxy.requests.filter((request) => request.resource === resource);
      const expired = requests.findIndex(({ isWatch }) => isWatch);
      const listed = requests.findLastIndex(({ isWatch }) => !isWatch);
      return expired >= 0 && listed > expired && listed < requests.length - 1;
    });
}

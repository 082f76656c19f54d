import fc from 'fast-check';
import type { EndpointPort } from 'kubernetes-types/discovery/v1.d.ts';
import type { ApiClient, ApiObject } from '../lab/api-client.ts';
import {
  type Endpoint,
  endpoint,
  externalNameService,
  namespaceObject,
  pod,
  type Service,
  service,
  slice,
} from '../lab/objects.ts';
import { oneOf } from './choices.ts';
import {
  CLIENTS,
  clusterIPsOf,
  NAMESPACES,
  OUTSIDE_ADDRESSES,
  OUTSIDE_NAMES,
  POD_ADDRESSES,
  POD_ADDRESSES_V6,
  SEARCH_DOMAIN,
  SERVICE_NAMES,
} from './names.ts';

const HTTP = { name: 'http', port: 80, protocol: 'TCP' };
const DNS = { name: 'dns', port: 53, protocol: 'UDP' };
const ports = oneOf<(EndpointPort & { port: number })[]>(
  [HTTP],
  [HTTP, DNS],
  [{ port: 5432, protocol: 'TCP' }],
);

function endpoints(addresses: readonly string[]): fc.Arbitrary<Endpoint[]> {
  const options = fc.record({
    hostname: oneOf(undefined, undefined, 'db-0', 'db-1'),
    pod: oneOf(undefined, 'worker-1', 'worker-2'),
    ready: oneOf(true, true, true, false),
  });
  return fc
    .uniqueArray(fc.tuple(oneOf(...addresses), options), { maxLength: 3, selector: ([address]) => address })
    .map((drawn) => drawn.map(([address, chosen]) => endpoint(address, chosen)));
}

function slices(namespace: string, name: string): fc.Arbitrary<ApiObject[]> {
  const members = oneOf(endpoints(POD_ADDRESSES), endpoints(POD_ADDRESSES), endpoints(POD_ADDRESSES_V6));
  return fc
    .array(fc.tuple(members, oneOf<EndpointPort[]>(ports, ports, [])), { maxLength: 2 })
    .map((drawn) =>
      drawn.map(([list, own], index) =>
        slice(namespace, name, list, { name: `${name}-${index}`, ports: own }),
      ),
    );
}

function serviceWithSlices(fullName: string, index: number): fc.Arbitrary<ApiObject[]> {
  const [name = '', namespace = ''] = fullName.split('.');
  const [ipv4 = '', ipv6 = ''] = clusterIPsOf(index);
  const addressing = oneOf<NonNullable<Service['spec']>>(
    { clusterIP: ipv4 },
    { clusterIP: ipv4, externalIPs: OUTSIDE_ADDRESSES.slice(index % 3) },
    { clusterIP: ipv4, clusterIPs: [ipv4, ipv6], ipFamilyPolicy: 'RequireDualStack' },
    { clusterIP: 'None' },
    { clusterIP: 'None' },
  );
  const backed = fc
    .tuple(addressing, ports, oneOf('front', 'front', 'back'), slices(namespace, name))
    .map(([spec, own, tier, list]) => [service(namespace, name, { ...spec, ports: own }, { tier }), ...list]);
  const alias = oneOf(
    oneOf(...OUTSIDE_NAMES.filter((host) => !host.startsWith('_'))),
    oneOf(...SERVICE_NAMES.slice(0, index), 'none.example.net'),
  ).map((target) => [externalNameService(namespace, name, target)]);
  return oneOf<ApiObject[]>([], alias, backed, backed, backed, backed);
}

const pods: fc.Arbitrary<ApiObject[]> = fc
  .tuple(oneOf(...NAMESPACES), oneOf('Running', 'Running', 'Succeeded'))
  .map(([namespace, phase]) => [
    ...NAMESPACES.map((own, index) =>
      pod(own, 'client', CLIENTS.slice(index, index + 1), {
        spec: { dnsConfig: { searches: [SEARCH_DOMAIN] } },
      }),
    ),
    pod(namespace, 'worker-1', POD_ADDRESSES.slice(0, 1), { phase }),
  ]);

/** Services of every kind, their slices, and pods. They take fixed addresses, so they need a control plane of their own. */
export const clusterObjects: fc.Arbitrary<ApiObject[]> = fc
  .tuple(pods, ...SERVICE_NAMES.map(serviceWithSlices))
  .map((groups) => groups.flat());

/** Creates the namespaces. The function that it gives makes them hold these objects and no others. */
export async function prepareCluster(
  api: ApiClient,
): Promise<(objects: readonly ApiObject[]) => Promise<void>> {
  await api.createAll(...NAMESPACES.map((name) => namespaceObject(name, { team: name })));
  let present: readonly ApiObject[] = [];
  return async (objects) => {
    const earlier = present;
    present = objects;
    await Promise.all(earlier.filter((each) => !objects.includes(each)).map((each) => api.delete(each)));
    await Promise.all(objects.filter((each) => !earlier.includes(each)).map((each) => api.create(each)));
  };
}

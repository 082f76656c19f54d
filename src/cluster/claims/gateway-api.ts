import { type Fields, fieldsOf, listOf, textOf } from '../../base/json-fields.ts';
import type { ClusterObject, KindDescriptor, ObjectName } from '../objects.ts';
import { type Claiming, claimingOf, hostsOf, mapsOf, targetsOf } from './fields.ts';

const GROUP = 'gateway.networking.k8s.io';

export interface GatewayListener {
  readonly name: string;
  readonly port: number;
  /** Empty if it takes every host. */
  readonly host: string;
}

export interface Gateway extends ClusterObject {
  readonly className: string;
  readonly listeners: readonly GatewayListener[];
  readonly targets: string;
}

/** A Gateway, and which of its listeners are meant if not all. */
export interface Parent extends ObjectName {
  readonly section: string;
  readonly port: number;
}

export interface GatewayRoute extends ClusterObject, Claiming {
  /** Those that have accepted it. */
  readonly parents: readonly Parent[];
}

export const gateways: KindDescriptor<Gateway> = {
  group: GROUP,
  version: 'v1',
  olderVersions: ['v1beta1'],
  type: 'Gateway',
  slim(head, object): Gateway {
    const spec = fieldsOf(object.spec, 'spec');
    const addresses = mapsOf(fieldsOf(object.status, 'status').addresses, 'status.addresses').filter(
      ({ type = 'IPAddress' }) => type === 'IPAddress' || type === 'Hostname',
    );
    return {
      ...head,
      className: textOf(spec.gatewayClassName, 'spec.gatewayClassName'),
      listeners: mapsOf(spec.listeners, 'spec.listeners').map(({ name, port, hostname }) => ({
        name: textOf(name, 'spec.listeners.name'),
        port: Number(port) || 0,
        host: hostsOf([hostname]),
      })),
      targets: targetsOf(addresses.map(({ value }) => value)),
    };
  },
};

/** Empty for a parent of another kind, such as a mesh's Service. */
function parentOf(reference: Fields, ownNamespace: string): Parent[] {
  const { group = GROUP, kind = 'Gateway', namespace, name, sectionName, port } = reference;
  if (group !== GROUP || kind !== 'Gateway') return [];
  return [
    {
      namespace: textOf(namespace, 'parentRef.namespace') || ownNamespace,
      name: textOf(name, 'parentRef.name'),
      section: textOf(sectionName, 'parentRef.sectionName'),
      port: Number(port) || 0,
    },
  ];
}

const isAccepting = ({ conditions }: Fields): boolean =>
  mapsOf(conditions, 'status.parents.conditions').some(
    ({ type, status }) => type === 'Accepted' && status === 'True',
  );

const routeKind = (type: string, olderVersions: readonly string[]): KindDescriptor<GatewayRoute> => ({
  group: GROUP,
  version: 'v1',
  olderVersions,
  type,
  slim({ namespace, name, version }, object, metadata): GatewayRoute {
    const spec = fieldsOf(object.spec, 'spec');
    const { created, hosts } = claimingOf(metadata, listOf(spec.hostnames, 'spec.hostnames'));
    // A controller may leave its verdict behind when the route moves away, and need not echo all of the reference.
    const accepting = mapsOf(fieldsOf(object.status, 'status').parents, 'status.parents')
      .filter(isAccepting)
      .flatMap(({ parentRef }) => parentOf(fieldsOf(parentRef, 'status.parents.parentRef'), namespace));
    const parents = mapsOf(spec.parentRefs, 'spec.parentRefs')
      .flatMap((reference) => parentOf(reference, namespace))
      .filter((wanted) =>
        accepting.some(
          (other) =>
            other.namespace === wanted.namespace &&
            other.name === wanted.name &&
            [wanted.section, ''].includes(other.section) &&
            [wanted.port, 0].includes(other.port),
        ),
      );
    return { namespace, name, version, created, hosts, parents: parents.slice() };
  },
});

export const httproutes = routeKind('HTTPRoute', ['v1beta1']);
export const grpcroutes = routeKind('GRPCRoute', ['v1alpha2']);
export const tlsroutes = routeKind('TLSRoute', ['v1alpha3', 'v1alpha2']);

import { formatAddress } from '../../base/address.ts';
import { dashed } from '../../cluster/names/host-names.ts';
import type { NameParts } from '../../cluster/names/name-parts.ts';
import { GRACE_PERIOD } from '../../cluster/store/grace.ts';
import type { Member } from '../../cluster/store/listing.ts';
import type { HeldService } from '../../cluster/store/service-table.ts';
import type { Directory } from '../../cluster/store/slice-table.ts';
import { UNTRACKED } from '../../cluster/view.ts';
import type { Catalog } from './catalog.ts';

/** The words of `truename explain`. None of this runs for an ordinary query, so it may walk a whole Service. */

const MAX_MEMBERS_LISTED = 10;
const NO_ENDPOINTS = '"noendpoints" is set, so no endpoint has a name';

export function describeSpan(milliseconds: number): string {
  const seconds = milliseconds / 1000;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

function since(catalog: Catalog, time: number): string {
  return describeSpan(catalog.clock.now() - time);
}

function nounOf(catalog: Catalog, directory: Directory): string {
  return directory === catalog.store.local ? 'Service' : 'ServiceImport';
}

export function describeService(
  catalog: Catalog,
  directory: Directory,
  { service, changedAt }: HeldService,
): string {
  const addresses = service.clusterAddresses.map(formatAddress).join(' and ');
  const nature = service.externalName
    ? `is an ExternalName for ${service.externalName}`
    : service.headless
      ? 'is headless'
      : `has ${addresses ? `the cluster IP ${addresses}` : 'no cluster IP'}`;
  const name = `${nounOf(catalog, directory)} ${service.namespace}/${service.name}`;
  return `${name} ${nature}; unchanged here for ${since(catalog, changedAt)}`;
}

function subjectOf({ endpoint, listing }: Member): string {
  const address = endpoint.alias ?? formatAddress(endpoint.address);
  return endpoint.pod
    ? `pod ${listing.slice.namespace}/${endpoint.pod} at ${address}`
    : `endpoint ${address}`;
}

function describeMember(catalog: Catalog, member: Member): string {
  const { endpoint, listing } = member;
  const age = since(catalog, listing.changedAt);
  if (listing.inGrace) {
    const left = describeSpan(Math.max(listing.changedAt + GRACE_PERIOD - catalog.clock.now(), 0));
    return `${subjectOf(member)} is held in grace for ${left} more: it left slice ${listing.slice.name} ${age} ago while ready`;
  }
  const state = `${endpoint.ready ? 'ready' : 'not ready'}${endpoint.terminating ? ' and terminating' : ''}`;
  return `${subjectOf(member)} is ${state} in slice ${listing.slice.name}; unchanged here for ${age}`;
}

export function describeMembers(catalog: Catalog, members: readonly Member[]): string[] {
  const inGraceFirst = members.toSorted(
    (left, right) => Number(right.listing.inGrace) - Number(left.listing.inGrace),
  );
  const lines = inGraceFirst.slice(0, MAX_MEMBERS_LISTED).map((member) => describeMember(catalog, member));
  return members.length > lines.length
    ? [...lines, `and ${members.length - lines.length} more endpoints`]
    : lines;
}

/** They do not shape the answer, but they are what a cluster IP leads to. */
export function describeBackends(catalog: Catalog, directory: Directory, { id }: HeldService): string[] {
  if (!catalog.options.endpoints) return [];
  const members = directory.endpoints.ofService(id).filter(({ listing }) => !listing.inGrace);
  const lines = describeMembers(catalog, members);
  if (members.some(({ endpoint }) => endpoint.ready)) return lines;
  return [...lines, 'it has no ready endpoint, so the name resolves but connections are likely to fail'];
}

export function whyNoNamespace(catalog: Catalog, namespace: string): string {
  const { namespaces, namespaceSelector } = catalog.options;
  if (namespaces && !namespaces.has(namespace)) return `namespace ${namespace} is not listed in "namespaces"`;
  return `no such namespace: ${namespace}${namespaceSelector && `, or it does not match "${namespaceSelector}"`}`;
}

export function whyNoService(
  catalog: Catalog,
  directory: Directory,
  { namespace, object }: NameParts,
): string {
  const { labelSelector } = catalog.options;
  const denial = `no such ${nounOf(catalog, directory)}: ${namespace}/${object}`;
  if (!catalog.hasNamespace(namespace, UNTRACKED)) return `${denial}; ${whyNoNamespace(catalog, namespace)}`;
  return labelSelector ? `${denial}, or it does not match "${labelSelector}"` : denial;
}

export function whyNoEndpoints(catalog: Catalog, directory: Directory, { id }: HeldService): string {
  if (!catalog.options.endpoints) return NO_ENDPOINTS;
  const members = directory.endpoints.ofService(id);
  if (!members[0]) return 'it has no endpoints';
  return `none of its ${members.length} endpoints is ready: ${describeMember(catalog, members[0])}`;
}

export function whyNoHost(catalog: Catalog, directory: Directory, held: HeldService, labels: string): string {
  if (!catalog.options.endpoints) return NO_ENDPOINTS;
  const members = directory.endpoints.ofService(held.id);
  const unready = members.find((member) => catalog.labelsOf(directory, member) === labels);
  if (unready) return `the pod is not ready: ${describeMember(catalog, unready)}`;

  const meant = members.find(({ endpoint }) =>
    [endpoint.hostname, endpoint.pod, endpoint.address && dashed(endpoint.address)].includes(labels),
  );
  const named = meant && `${subjectOf(meant)} goes by ${catalog.labelsOf(directory, meant)}`;
  const absent = `none of its ${members.length} endpoints is named ${labels}`;
  if (!held.service.headless && !meant?.endpoint.hostname) {
    return `the Service is not headless, and only a headless Service gives its pods names; ${named ?? absent}`;
  }
  if (meant?.endpoint.pod !== labels || meant.endpoint.hostname) return named ?? absent;
  const remedy = `give it a hostname and the subdomain ${held.service.name}`;
  const option = catalog.options.endpointPodNames ? '' : ', or add "endpoint_pod_names" to the Corefile';
  return `the pod has no hostname: ${named}; ${remedy}${option}`;
}

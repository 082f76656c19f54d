import { formatAddress } from '../../base/address.ts';
import { utf8Bytes } from '../../base/bytes.ts';
import { addressOfDashed } from '../../cluster/names/host-names.ts';
import {
  found,
  foundAddresses,
  type LookupResult,
  MISSING,
  NO_DATA,
  PLUGIN,
  type Search,
} from '../../cluster/names/lookup-result.ts';
import { isReverse, type NameParts, partsOf } from '../../cluster/names/name-parts.ts';
import { RecordType } from '../../wire/constants.ts';
import { makeRecord, textData } from '../../wire/records.ts';
import type { Catalog } from './catalog.ts';
import { whyNoNamespace, whyNoService } from './explanations.ts';
import { findNameServers, nameServersOf } from './name-servers.ts';
import { findReverse } from './reverse-records.ts';
import { ServiceRecords } from './service-records.ts';

const SCHEMA_VERSION = textData([utf8Bytes('1.1.0')]);
const SCHEMA_VERSION_TTL = 28_800;

/**
 * The records of the Kubernetes DNS specification 1.1.0, but for the SOA. Undefined if the answer needs
 * the cluster and that has not been read yet.
 */
export function findRecords(catalog: Catalog, search: Search): LookupResult | undefined {
  const { name, type, zone, reader } = search;
  const parts = partsOf(name, zone);
  if (parts.kind === 'dns-version' && parts.namespace === '') {
    return type === RecordType.TXT
      ? found([makeRecord(name, type, SCHEMA_VERSION_TTL, SCHEMA_VERSION)])
      : NO_DATA;
  }
  if (!catalog.isSynced(reader)) return undefined;
  if (name === zone) return type === RecordType.NS ? findNameServers(catalog, search) : NO_DATA;
  if (parts.kind === 'dns') return findOwnName(catalog, search, parts);
  if (isReverse(name)) return findReverse(catalog, search);
  if (parts.kind === 'svc') return findService(catalog, search, parts);
  if (parts.kind === 'pod') return findPod(catalog, search, parts);
  reader.explain?.(PLUGIN, `the names of ${zone} lie below svc and pod, and this one does not`);
  return MISSING;
}

function findOwnName(catalog: Catalog, search: Search, { namespace, id }: NameParts): LookupResult {
  if (namespace === '') return NO_DATA;
  if (id !== 'ns') return MISSING;
  const addresses = [...nameServersOf(catalog, search.zone, search.reader).values()].flatMap((set) => [
    ...set,
  ]);
  return foundAddresses(search, addresses, catalog.options.ttl);
}

function findNamespace(catalog: Catalog, { reader }: Search, namespace: string): LookupResult {
  if (namespace === '' || catalog.hasNamespace(namespace, reader)) return NO_DATA;
  reader.explain?.(PLUGIN, whyNoNamespace(catalog, namespace));
  return MISSING;
}

function findService(catalog: Catalog, search: Search, parts: NameParts): LookupResult {
  if (parts.object === '') return findNamespace(catalog, search, parts.namespace);
  const directory = catalog.directoryOf(search.zone);
  const held = catalog.service(directory, parts.id, search.reader);
  if (held) return new ServiceRecords(catalog, directory, held, search).find(parts.prefix);
  search.reader.explain?.(PLUGIN, whyNoService(catalog, directory, parts));
  return MISSING;
}

function findPod(catalog: Catalog, search: Search, { namespace, object, prefix }: NameParts): LookupResult {
  const { pods, ttl } = catalog.options;
  const { reader } = search;
  if (pods === 'disabled' && namespace !== '') {
    reader.explain?.(PLUGIN, 'names below pod need "pods insecure" or "pods verified"');
    return MISSING;
  }
  if (namespace !== '' && reader.viewer?.hides(namespace, object)) return MISSING;
  const parent = findNamespace(catalog, search, namespace);
  if (object === '' || !parent.exists) return parent;
  // As in CoreDNS, up to two labels before the address are ignored, and an IPv6 address may keep its colons.
  const address = prefix.split('.').length <= 2 ? addressOfDashed(object.replaceAll(':', '-')) : undefined;
  if (address === undefined) {
    reader.explain?.(PLUGIN, 'a name below pod must be one address with dashes, such as 10-1-0-9');
    return MISSING;
  }
  if (pods === 'insecure') {
    reader.explain?.(PLUGIN, '"pods insecure" gives back the address in the name');
    return foundAddresses(search, [address], ttl);
  }
  reader.dependOn(address);
  const pod = catalog.store.pods
    .at(address)
    .find((it) => it.namespace === namespace && it.addresses[0] === address);
  const subject = pod ? `pod ${namespace}/${pod.name}` : `no unfinished pod in ${namespace}`;
  reader.explain?.(PLUGIN, `${subject} has the primary address ${formatAddress(address)}`);
  return pod ? foundAddresses(search, [address], ttl) : MISSING;
}

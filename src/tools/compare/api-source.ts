import type { Address } from '../../base/address.ts';
import { messageOf } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { ApiSettings } from '../../cluster/api/settings.ts';
import { hostOf } from '../../cluster/names/host-names.ts';
import type { PackedEndpoints } from '../../cluster/objects.ts';
import { idOf, type Service } from '../../cluster/objects.ts';
import { unpackEndpoints } from '../../cluster/packed-endpoints.ts';
import { RecordType } from '../../wire/constants.ts';
import { type LowerName, parseLowerName } from '../../wire/name.ts';
import { reverseName } from '../../wire/reverse-name.ts';
import { ApiReader } from '../common/api-reader.ts';
import type { StubQuery } from '../common/stub-resolver.ts';
import { counted } from '../common/words.ts';
import type { QuestionSource } from './source.ts';

const MAX_PAGES = 200;

interface ListedName {
  readonly service: Service;
  readonly slices: PackedEndpoints[];
}

/** Every name that the API server's objects call for. It reads all first, since a paged list expires. */
export async function openApiSource(
  settings: ApiSettings,
  domain: LowerName,
  runtime: Runtime,
): Promise<QuestionSource> {
  const api = await ApiReader.open(settings, runtime);
  const entries = new Map<string, ListedName>();
  const all = { pages: MAX_PAGES };
  try {
    const isWhole =
      (await api.list('services', all, (service) => entries.set(idOf(service), { service, slices: [] }))) &&
      (await api.list('endpointslices', all, ({ namespace, service, endpoints }) =>
        entries.get(idOf({ namespace, name: service }))?.slices.push(endpoints),
      ));
    if (!isWhole) throw new Error(`a list has more than ${MAX_PAGES} pages`);
  } catch (error) {
    throw new Error(`cannot list Services and EndpointSlices at ${api.url}: ${messageOf(error)}`);
  } finally {
    api.close();
  }
  let done = 0;
  return {
    *questions(): Generator<StubQuery> {
      for (const entry of entries.values()) {
        for (const [text, type] of namesOf(entry, domain)) {
          const name = parseLowerName(text);
          if (name) yield { name, type };
        }
        done++;
      }
    },
    repeats: false,
    progress: () => done / entries.size,
    describe: () => `The API server has ${counted(entries.size, 'Service')}.`,
  };
}

const typeOf = (address: Address): number => (address.length === 16 ? RecordType.AAAA : RecordType.A);

function* namesOf(
  { service, slices }: ListedName,
  domain: LowerName,
): Generator<[name: string, type: number]> {
  const name = `${idOf(service)}.svc.${domain}`;
  for (const type of [RecordType.A, RecordType.AAAA, RecordType.SRV]) yield [name, type];
  for (const port of service.ports) {
    if (port.name) yield [`_${port.name}._${port.protocol}.${name}`, RecordType.SRV];
  }
  for (const address of service.clusterAddresses) yield [reverseName(address), RecordType.PTR];
  for (const slice of slices) {
    for (const endpoint of unpackEndpoints(slice)) {
      // Either server may have `endpoint_pod_names`.
      const hosts = new Set([hostOf(endpoint, false), hostOf(endpoint, service.headless)]);
      for (const host of hosts) yield [`${host}.${name}`, typeOf(endpoint.address)];
      if (!endpoint.alias) yield [reverseName(endpoint.address), RecordType.PTR];
    }
  }
}

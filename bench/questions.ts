import { shuffled } from '../src/base/random.ts';
import { RecordType } from '../src/wire/constants.ts';
import type { SeededService } from '../test/lab/seed.ts';
import { range } from '../test/lab/waiting.ts';
import { seededRandom } from '../test/support/test-runtime.ts';

/** `expected` is an address or one of the words that `native/questions.h` lists. */
export type Question = readonly [name: string, type: number, expected: string];

const { A, AAAA, SRV, TXT } = RecordType;
const NAMES = 5000;
const POD_LOOKUPS = 50_000;
const OUTSIDE_SITES = 1000;

const nameOf = ({ name, namespace }: SeededService): string => `${name}.${namespace}.svc.cluster.local`;

export function clusterNames(services: readonly SeededService[]): Question[] {
  const all = services.flatMap((service): Question[] =>
    service.clusterIP ? [[nameOf(service), A, service.clusterIP]] : [],
  );
  return shuffled(all.slice(0, NAMES), seededRandom(1));
}

/** The namespace of the pod that the load comes from. */
export const HOME = 'team-0';

/** What that pod asks first for `service.namespace`. Only `autopath` answers it. */
export const searchedNames = (services: readonly SeededService[]): Question[] =>
  clusterNames(services).map(([name]) => [name.replace('.svc.', `.${HOME}.svc.`), A, 'some']);

/** Missing names, another type, and the set that is too large for a datagram. */
export const costlyQuestions = (service: SeededService): Question[] => [
  [`_########._tcp.${nameOf(service)}`, SRV, 'nxdomain'],
  [`########.${nameOf(service)}`, A, 'nxdomain'],
  [nameOf(service), TXT, 'nodata'],
  [nameOf(service), A, 'some'],
];

export const outsideNames = (): Question[] =>
  range(NAMES).map((index) => [`www.site-${index}.example`, A, 'derived']);

export const unseenOutsideNames = (): Question[] => [['########.site.example', A, 'derived']];

/** Every endpoint's name, each followed by one that is missing. There are far more than any cache here holds. */
export function unseenClusterNames(services: readonly SeededService[]): Question[] {
  const pairs = services.flatMap((service) =>
    service.endpoints.map(({ pod, address }): Question[] => [
      [`${service.clusterIP ? address.replaceAll('.', '-') : pod}.${nameOf(service)}`, A, address],
      [`########.${service.namespace}.svc.cluster.local`, A, 'nxdomain'],
    ]),
  );
  return shuffled(pairs, seededRandom(2)).flat();
}

/**
 * What glibc sends under `ndots:5`, A and AAAA together: half for a Service of the pod's own namespace,
 * a quarter for `service.namespace` and a quarter for an outside name, all by Zipf's law.
 */
export function podTraffic(services: readonly SeededService[]): Question[] {
  const random = seededRandom(3);
  const zipf = (count: number): number => Math.floor((count + 1) ** (random.below(1e9) / 1e9)) - 1;
  const anyService = (): SeededService => services[zipf(services.length)] as SeededService;
  const pair = (name: string, forA: string, forAaaa = 'nodata'): Question[] => [
    [name, A, forA],
    [name, AAAA, forAaaa],
  ];
  const missed = (name: string): Question[] => pair(`${name}.cluster.local`, 'nxdomain', 'nxdomain');

  return range(POD_LOOKUPS).flatMap((index) => {
    const [target, home] = [anyService(), anyService().namespace];
    const found = pair(nameOf(target), target.clusterIP ?? 'some');
    if (index % 4 < 2) return found;
    if (index % 4 === 2) return [...missed(`${target.name}.${target.namespace}.${home}.svc`), ...found];
    const site = `www.site-${zipf(OUTSIDE_SITES)}.example`;
    return [...[`${site}.${home}.svc`, `${site}.svc`, site].flatMap(missed), ...pair(site, 'derived')];
  });
}

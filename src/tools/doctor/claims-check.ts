import { type Address, formatAddress, isLoopback, parseAddress } from '../../base/address.ts';
import type { Service } from '../../cluster/objects.ts';
import type { Directive } from '../../corefile/directive.ts';
import { isWithin, type LowerName, parseLowerName } from '../../wire/name.ts';
import type { ApiReader } from '../common/api-reader.ts';
import { type CorefileSummary, placeOf } from './configuration.ts';
import type { FindingList } from './findings.ts';

const MAX_SHOWN = 10;
const MAX_PAGES = 40;
const ENABLE = 'add "k8s_gateway ZONE" with "cluster_ips" and "fallthrough"';

interface Replaceable {
  readonly text: string;
  readonly remedy: string;
}

const bare = (name: string): string => name.replace(/\.$/, '');

const remedyFor = (host: string, service: string): string =>
  `${ENABLE}; then an Ingress or route with that host says it, or the annotation coredns.io/hostname: ${host} on ${service}`;

/** The host that a rule takes, as an object would write it. */
function hostOf(kind: string, from: string): string | undefined {
  if (kind === 'exact' || kind === 'substring') return bare(from);
  const [, wildcard, rest = ''] = /^\^?(\(?\.[*+]\)?\\?\.)?((?:[\w-]|\\?\.)+)\$?$/.exec(from) ?? [];
  return kind === 'regex' && rest ? `${wildcard ? '*.' : ''}${bare(rest.replaceAll('\\', ''))}` : undefined;
}

/** A rule that sends names from outside the cluster's domain to one Service. */
function ofRewrite(line: Directive, domain: LowerName): Replaceable[] {
  const [first] = line.options;
  const all = first ? [first.name, ...first.args] : line.args;
  const [field, ...words] = all.filter((word, index) => index > 0 || !/^(?:stop|continue)$/.test(word));
  const [kind = '', from = '', to = ''] = words.length > 2 ? words : ['exact', ...words];
  const host = field === 'name' ? hostOf(kind, from) : undefined;
  const [, name, namespace, zone] = /^([\w-]+)\.([\w-]+)\.svc\.(.*)$/.exec(parseLowerName(to) ?? '') ?? [];
  const claimed = host && parseLowerName(host);
  if (!claimed || zone !== domain || isWithin(claimed, domain)) return [];
  const service = `the Service ${namespace}/${name}`;
  return [
    { text: `${placeOf(line)}: "rewrite" sends ${host} to ${service}`, remedy: remedyFor(host, service) },
  ];
}

interface Entry {
  readonly line: Directive;
  readonly address: Address;
  readonly hosts: readonly string[];
}

/** Those that block a name, or that lead to the machine under a local cluster, have no object. */
function entriesOf({ options }: Directive, domain: LowerName): Entry[] {
  return options.flatMap((line) => {
    const address = parseAddress(line.name);
    if (!address || isLoopback(line.name) || /^[0.:]+$/.test(line.name)) return [];
    const hosts = line.args.filter((host) => {
      const name = parseLowerName(host);
      return name && !isWithin(name, domain) && !/^host\..*\.internal\.$/.test(name);
    });
    return hosts.length > 0 ? [{ line, address, hosts }] : [];
  });
}

/** Undefined if the Services cannot be read. */
async function ownersOf(
  entries: readonly Entry[],
  api: ApiReader,
): Promise<Map<Address, Service> | undefined> {
  const wanted = new Set(entries.map(({ address }) => address));
  const owners = new Map<Address, Service>();
  const note = (service: Service): void => {
    for (const address of [...service.clusterAddresses, ...service.externalAddresses])
      if (wanted.has(address)) owners.set(address, service);
  };
  return api.list('services', { pages: MAX_PAGES }, note).then(
    () => owners,
    () => undefined,
  );
}

async function ofHosts(entries: readonly Entry[], api: ApiReader | undefined): Promise<Replaceable[]> {
  const owners = api && entries.length > 0 ? await ownersOf(entries, api) : undefined;
  return entries.flatMap(({ line, address, hosts }) => {
    const text = `${placeOf(line)}: "hosts" pins ${hosts.join(', ')} to ${formatAddress(address)}`;
    const owner = owners?.get(address);
    if (!owners)
      return {
        text,
        remedy: `if that is the address of a Service, ${remedyFor(hosts.join(), 'the Service')}`,
      };
    const service = `the Service ${owner?.namespace}/${owner?.name}`;
    return owner
      ? { text: `${text}, an address of ${service}`, remedy: remedyFor(hosts.join(), service) }
      : [];
  });
}

/** Points out the lines that Ingresses, routes or annotations could replace. */
export async function checkReplaceableLines(
  { corefile }: CorefileSummary,
  domain: LowerName,
  api: ApiReader | undefined,
  notes: FindingList,
): Promise<void> {
  const lines = corefile.blocks.flatMap(({ directives }) => directives);
  const named = (name: string): Directive[] => lines.filter((line) => line.name === name);
  const entries = named('hosts').flatMap((line) => entriesOf(line, domain));
  const found = [
    ...named('rewrite').flatMap((line) => ofRewrite(line, domain)),
    ...(await ofHosts(entries, api)),
  ];
  // A snippet puts one line into several blocks.
  const distinct = [...new Map(found.map((each) => [each.text, each])).values()];
  for (const { text, remedy } of distinct.slice(0, MAX_SHOWN)) notes.warn('corefile', text, remedy);
  if (distinct.length > MAX_SHOWN)
    notes.skip(
      'corefile',
      `objects may replace ${distinct.length - MAX_SHOWN} more lines than are shown here`,
    );
}

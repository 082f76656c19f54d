import { readFileSync, statSync } from 'node:fs';
import { isIP } from 'node:net';
import { dirname, resolve } from 'node:path';
import { formatHostPort, type HostPort, parseHostPort } from '../../src/base/address.ts';
import { type Directive, wordsOf } from '../../src/corefile/directive.ts';
import { parseCorefile } from '../../src/corefile/parse.ts';
import { parseLowerName } from '../../src/wire/name.ts';

export interface UpstreamNeed extends HostPort {
  /** Set for DNS over TLS. */
  readonly tlsName: string | undefined;
  /** The same for the upstreams of one directive, among which a server may pick at random. */
  readonly group: number;
}

/** What a Corefile expects of the network around it, and what is worth asking it. */
export interface Survey {
  /** An empty host is the wildcard. */
  readonly listeners: readonly HostPort[];
  readonly upstreams: readonly UpstreamNeed[];
  /** Every domain name and address that it, or a hosts or zone file of its, mentions. */
  readonly names: readonly string[];
  readonly addresses: readonly string[];
  readonly clusterDomains: readonly string[];
  readonly directives: ReadonlySet<string>;
}

const unique = <T>(items: readonly T[]): T[] => [
  ...new Map(items.map((item) => [JSON.stringify(item), item])).values(),
];

function upstreamsOf({ name, args, options }: Directive, index: number): UpstreamNeed[] {
  if (name !== 'forward' && name !== 'proxy') return [];
  const serverName = options.find((option) => option.name === 'tls_servername')?.args[0];
  return args.slice(1).flatMap((target) => {
    const isTls = target.startsWith('tls://');
    const address = parseHostPort(target.replace(/^\w+:\/\//, ''), isTls ? 853 : 53);
    if (!address || !isIP(address.host)) return [];
    return [{ ...address, tlsName: isTls ? (serverName ?? address.host) : undefined, group: index + 1 }];
  });
}

/** The words of a hosts or zone file, and for a zone file each of them under its zone. */
function wordsInFile({ name, args: [file, zone] }: Directive, directory: string): string[] {
  if ((name !== 'hosts' && name !== 'file') || file === undefined) return [];
  const path = resolve(directory, file);
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return [];
  const text = readFileSync(path, 'utf8').replace(/[#;].*/g, '');
  if (name === 'hosts') return text.split(/\s+/).map((word) => (isIP(word) ? word : `${word}.`));
  return text.split('\n').map((line) => `${line.split(/\s/)[0]?.replace('*', 'any')}.${zone}`);
}

/** Makes a name that a simple pattern such as `(a|b)-.*\.example\.com` matches. */
function exampleOf(word: string): string {
  return word
    .replace(/^\^|\$$/g, '')
    .replace(/\(([\w-]+)\|[^)]*\)/g, '$1')
    .replace(/\(\.[*+]\)|\.[*+]/g, 'web')
    .replace(/\\\.|\[\.\]/g, '.');
}

export function surveyCorefile(path: string): Survey {
  const { blocks } = parseCorefile(readFileSync(path, 'utf8'), path, { defaultPort: 53, environment: {} });
  const directives = blocks.flatMap((block) => block.directives);
  const listeners = blocks.flatMap(({ keys, directives: own }) => {
    const bound = own.filter(({ name }) => name === 'bind').flatMap(({ args }) => args);
    const hosts = bound.filter((host) => isIP(host) && host !== '0.0.0.0' && host !== '::');
    return keys.flatMap(({ port }) => (hosts.length > 0 ? hosts : ['']).map((host) => ({ host, port })));
  });
  const words = [
    ...blocks.flatMap(({ keys }) => keys.map(({ zone }) => zone)),
    ...directives.flatMap(wordsOf),
    ...directives.flatMap((directive) => wordsInFile(directive, dirname(path))),
    ...directives
      .filter(({ name }) => name === 'k8s_external')
      .flatMap(({ args }) => args.map((zone) => `${zone}.`)),
  ];
  const names = words
    .map(exampleOf)
    .filter((word) => /^[\w-]+\.([\w-]+\.?)*$/.test(word) && !isIP(word))
    .flatMap((word) => parseLowerName(word) ?? []);
  return {
    listeners: unique(listeners),
    upstreams: [
      ...new Map(directives.flatMap(upstreamsOf).map((each) => [formatHostPort(each), each])).values(),
    ],
    names: unique(names),
    addresses: unique(words.filter((word) => isIP(word))),
    clusterDomains: directives
      .filter(({ name }) => name === 'kubernetes')
      .flatMap(({ args }) => args.filter((zone) => /^[a-z]/.test(zone) && !zone.includes('.arpa')))
      .flatMap((zone) => parseLowerName(zone) ?? []),
    directives: new Set(directives.map(({ name }) => name)),
  };
}

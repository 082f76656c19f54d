import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchDirectory } from '../../test/lab/resources.ts';
import { NODE_CACHE_TEMPLATE } from '../../test/lab/stock-manifests.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import type { Directive } from '../corefile/directive.ts';
import { isWithin } from '../wire/name.ts';
import { CENTRAL, effectiveCorefile } from './effective-corefile.ts';
import { NodeCorefile, saveRendered } from './node-corefile.ts';
import { SetupErrors } from './setup-errors.ts';

const spell = ({ name, args, options }: Directive): string =>
  [name, ...args].join(' ') + (options.length > 0 ? ` { ${options.map(spell).join('; ')} }` : '');

function open(files: Record<string, string>, changes = {}) {
  const directory = scratchDirectory(files);
  const runtime = testRuntime();
  const settings = {
    templatePath: join(directory, 'Corefile.base'),
    corefilePath: join(directory, 'Corefile'),
    kubeDnsDirectory: directory,
    localAddresses: ['169.254.20.10', '10.96.0.10'],
    nodeAddresses: [],
    centralAddress: '10.96.0.53',
    clusterDomain: undefined,
    fallback: [],
    hasRelay: false,
    ...changes,
  };
  const parsing = { defaultPort: 53, environment: {} };
  const corefile = new NodeCorefile(settings, parsing, new SetupErrors(runtime), (text) =>
    saveRendered(settings, text, runtime.log),
  );
  const effective = () => effectiveCorefile(corefile.read(), undefined, settings);
  /** Of these names, those that are handed to the central Corefile. */
  const handedOver = (...names: string[]) => {
    const { handOvers } = effective();
    return names.filter((name) =>
      [...handOvers].some(([{ keys }, takes]) => isWithin(name, keys[0].zone) && takes(name)),
    );
  };
  /** The directives of these names, by each block's first zone. */
  const read = (...names: string[]) =>
    Object.fromEntries(
      effective()
        .blocks.filter(({ inner }) => !inner)
        .map(({ keys, directives }) => [
          keys[0].zone,
          directives.filter(({ name }) => names.includes(name)).map(spell),
        ]),
    );
  return { corefile, read, effective, handedOver, runtime, directory };
}

const STOCK = { 'Corefile.base': NODE_CACHE_TEMPLATE };

describe("a node's Corefile", () => {
  it('fills in the stock template, saves it, and caches only outside names', () => {
    const { read, directory, handedOver } = open(STOCK);
    const central = ['bind 169.254.20.10 10.96.0.10', 'forward . 10.96.0.53 { force_tcp }'];
    expect(read('cache', 'bind', 'forward', 'kubernetes')).toEqual({
      'cluster.local.': central,
      'in-addr.arpa.': central,
      'ip6.arpa.': central,
      '.': ['cache 30', 'bind 169.254.20.10 10.96.0.10', 'forward . /etc/resolv.conf'],
    });
    expect(readFileSync(join(directory, 'Corefile'), 'utf8')).not.toContain('PILLAR');
    expect(handedOver('a.cluster.local.')).toEqual([]);
  });

  it('with a relay, hands over every name that it would send to the central servers, and no other', () => {
    const template = `${NODE_CACHE_TEMPLATE.replace('cluster.local', 'k8s.example')}consul {
      cache
      forward own.consul 192.0.2.1
      forward . 10.96.0.53 {\n except not.consul\n }\n}`;
    const { read, handedOver } = open({ 'Corefile.base': template }, { hasRelay: true });
    const central = ['a.k8s.example.', '1.in-addr.arpa.', 'a.consul.'];
    expect(handedOver(...central, 'a.example.', 'a.own.consul.', 'a.not.consul.')).toEqual(central);
    expect(read('cache', 'kubernetes')).toEqual({
      'k8s.example.': [],
      'in-addr.arpa.': [],
      'ip6.arpa.': [],
      '.': ['cache 30'],
      'consul.': ['cache'],
    });
  });

  it('keeps the cache of a block that forwards everything, for all but the cluster', () => {
    const { read } = open({ Corefile: '. {\n cache { prefetch 10\n}\n forward . 10.96.0.53:53\n}' });
    const zones = 'cluster.local. in-addr.arpa. ip6.arpa.';
    expect(read('cache')['.']).toEqual([
      `cache { prefetch 10; disable success ${zones}; disable denial ${zones} }`,
    ]);
  });

  it.each([
    [{}, ['forward . 10.96.0.53 { force_tcp }']],
    [
      { centralAddress: '10.96.0.10', fallback: [{ host: '10.244.0.5', port: 5353 }] },
      ['forward . 10.244.0.5:5353 { force_tcp }'],
    ],
    [{ centralAddress: '10.96.0.10' }, []],
  ])('never asks an address of its own for the central servers, with %j', (changes, lines) => {
    const template = 'cluster.local {\n forward . 10.96.0.10:53 {\n force_tcp\n }\n}';
    const { blocks, warnings } = open(
      { 'Corefile.base': template },
      { hasRelay: true, ...changes },
    ).effective();
    expect(
      blocks.filter(({ inner }) => inner === CENTRAL).flatMap(({ directives }) => directives.map(spell)),
    ).toEqual(lines);
    expect(warnings).toHaveLength(1 - lines.length);
  });

  it("leaves alone an operator's own kubernetes, and zones that go elsewhere", () => {
    const template = `cluster.local {\n cache\n kubernetes\n forward . 10.96.0.53\n}
      10.in-addr.arpa {\n cache\n forward . 192.0.2.1\n}`;
    expect(open({ 'Corefile.base': template }, { hasRelay: true }).read('cache', 'kubernetes')).toEqual({
      'cluster.local.': ['cache', 'kubernetes'],
      '10.in-addr.arpa.': ['cache'],
    });
  });

  it("serves the node's own address like the first local one", () => {
    const template = 'a {\n bind 169.254.20.10\n}\nb {\n bind 10.96.0.10\n}';
    expect(open({ 'Corefile.base': template }, { nodeAddresses: ['10.0.0.7'] }).read('bind')).toEqual({
      'a.': ['bind 169.254.20.10', 'bind 10.0.0.7'],
      'b.': ['bind 10.96.0.10'],
    });
  });

  it('takes stub domains and upstreams from kube-dns, and then does not force TCP', () => {
    const { read } = open({
      'Corefile.base': '. {\r\n forward . __PILLAR__UPSTREAM__SERVERS__ {\r\n\tforce_tcp\r\n }\r\n}',
      stubDomains: '\ufeff{"corp.example": ["192.0.2.1", "[2001:db8::1]:5353"]}\r\n',
      upstreamNameservers: '["192.0.2.8", "192.0.2.9:54"]',
    });
    expect(read('cache', 'bind', 'forward')).toEqual({
      '.': ['forward . 192.0.2.8 192.0.2.9:54'],
      'corp.example.': [
        'cache 30',
        'bind 169.254.20.10 10.96.0.10',
        'forward . 192.0.2.1 [2001:db8::1]:5353',
      ],
    });
  });

  it.each([
    ['stubDomains', '{"corp.example": ["192.0.2.1"]', 'JSON'],
    ['stubDomains', '["192.0.2.1"]', 'not a map'],
    ['stubDomains', '{"a {\\n whoami\\n}\\nb": ["192.0.2.1"]}', 'not a domain name'],
    ['stubDomains', '{"corp.example": []}', 'has no server'],
    ['stubDomains', '{"corp.example": ["/etc/resolv.conf"]}', 'not an IP address'],
    ['upstreamNameservers', '"192.0.2.1"', 'not a list'],
    ['upstreamNameservers', '["192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"]', 'more than 3'],
  ])('stays as it was when %s becomes %s', (key, text, reason) => {
    const { corefile, read, directory, runtime } = open({
      ...STOCK,
      stubDomains: '{"old.example": ["192.0.2.1"]}',
    });
    const before = read('forward');
    writeFileSync(join(directory, key), text);
    expect(corefile.hasChanged()).toBe(false);
    expect(read('forward')).toEqual(before);
    expect(runtime.logLines.at(-1)).toMatch(new RegExp(`${key}: .*${reason}`));
    expect(runtime.metric('coredns_nodecache_setup_errors_total', { errortype: 'configmap' })).toBe(1);
  });

  it('refuses an empty template, even if stub domains would fill it', () => {
    const files = { 'Corefile.base': '# none\n', stubDomains: '{"corp.example": ["192.0.2.1"]}' };
    expect(open(files).read).toThrow('Corefile.base has no server block');
  });

  it("says so if the central Service's address is needed and unknown", () => {
    expect(open(STOCK, { centralAddress: undefined }).read).toThrow('-upstreamsvc');
  });
});

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchDirectory } from '../../test/lab/resources.ts';
import { NODE_CACHE_TEMPLATE } from '../../test/lab/stock-manifests.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import type { Directive } from '../corefile/directive.ts';
import { NodeCorefile } from './node-corefile.ts';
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
    hasRelay: false,
    ...changes,
  };
  const corefile = new NodeCorefile(
    settings,
    { defaultPort: 53, environment: {} },
    runtime.log,
    new SetupErrors(runtime),
  );
  /** The directives of these names, by each block's first zone. */
  const read = (...names: string[]) =>
    Object.fromEntries(
      corefile
        .read()
        .blocks.map(({ keys, directives }) => [
          keys[0].zone,
          directives.filter(({ name }) => names.includes(name)).map(spell),
        ]),
    );
  return { corefile, read, runtime, directory };
}

const STOCK = { 'Corefile.base': NODE_CACHE_TEMPLATE };
const kubernetes = (domain: string) =>
  `kubernetes ${domain} in-addr.arpa. ip6.arpa. { pods insecure; fallthrough in-addr.arpa. ip6.arpa. }`;

describe("a node's Corefile", () => {
  it('fills in the stock template, saves it, and caches only outside names', () => {
    const { read, directory, runtime } = open(STOCK);
    const central = ['bind 169.254.20.10 10.96.0.10', 'forward . 10.96.0.53 { force_tcp }'];
    expect(read('cache', 'bind', 'forward', 'kubernetes')).toEqual({
      'cluster.local.': central,
      'in-addr.arpa.': central,
      'ip6.arpa.': central,
      '.': ['cache 30', 'bind 169.254.20.10 10.96.0.10', 'forward . /etc/resolv.conf'],
    });
    expect(readFileSync(join(directory, 'Corefile'), 'utf8')).not.toContain('PILLAR');
    read();
    expect(runtime.logLines).toEqual([expect.stringContaining('with -relay')]);
  });

  it("with a relay, answers the cluster's zones itself, whatever the domain is called", () => {
    const template =
      NODE_CACHE_TEMPLATE.replace('cluster.local', 'k8s.example') +
      'consul {\n cache\n forward . 10.96.0.53\n}';
    const own = [kubernetes('k8s.example.')];
    expect(open({ 'Corefile.base': template }, { hasRelay: true }).read('cache', 'kubernetes')).toEqual({
      'k8s.example.': own,
      'in-addr.arpa.': own,
      'ip6.arpa.': own,
      '.': ['cache 30'],
      'consul.': ['cache'],
    });
  });

  it('keeps the cache of a block that forwards everything, for all but the cluster', () => {
    const { read } = open(
      { Corefile: '. {\n cache { prefetch 10\n}\n forward . 10.96.0.53:53\n}' },
      { hasRelay: true },
    );
    const zones = 'cluster.local. in-addr.arpa. ip6.arpa.';
    expect(read('cache', 'kubernetes')['.']).toEqual([
      `cache { prefetch 10; disable success ${zones}; disable denial ${zones} }`,
      kubernetes('cluster.local.'),
    ]);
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

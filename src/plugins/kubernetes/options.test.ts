import { expect, test } from 'vitest';
import { checkCorefile } from '../../../test/support/test-server.ts';

const check = (options, zones = 'cluster.local') =>
  checkCorefile(`. {\n kubernetes ${zones} {\n ${options.join('\n')}\n }\n }`, {
    files: { 'objects/a.yaml': '' },
  });

test.each([
  [['ttl 3601'], 'a whole number from 0 to 3600'],
  [['pods yes'], 'one of disabled, insecure, verified'],
  [['ignore all'], 'empty_service'],
  [['labels a in b'], 'a label selector'],
  [['namespaces a', 'namespace_labels b'], 'exclude each other'],
  [['multicluster clusterset.local'], 'also listed after "kubernetes"'],
  [['zonal', 'noendpoints'], '"zonal" needs the endpoints'],
  [['manifests missing'], 'name a directory of YAML or JSON files'],
  [['manifests objects', 'endpoint http://127.0.0.1:1'], 'cannot stand beside "manifests"'],
  [['kubeconfig missing'], 'no such file'],
  [['endpoint ftp://127.0.0.1'], 'not an http or https URL'],
  [['apiserver_qps -1'], 'requests per second'],
  [['wildcards'], 'unknown option "wildcards"'],
])('%j is refused', async (options, words) => {
  expect((await check(options)).errors).toEqual([expect.stringContaining(words)]);
});

test('every error is reported with its line', async () => {
  const { errors } = await check(['ttl x', 'pods y'], 'in-addr.arpa');
  expect(errors.map((error) => error.split(':')[1]).sort()).toEqual(['2', '3', '4']);
});

test.each([
  [['upstream 192.0.2.1'], '"upstream" was removed'],
  [['namespaces a,b'], 'with spaces between them'],
  [['namespaces Shop'], 'in lower case'],
  [['ttl 30 seconds'], 'has no effect'],
  [['ignore'], 'no effect alone'],
  [['ignore empty_service now'], 'has no effect'],
  [['startup_timeout 1s please'], 'has no effect'],
  [['labels env=qa,env=live'], 'only the last counts'],
  [['multicluster cluster.local', 'multicluster cluster.local'], 'only the last'],
  [['multicluster'], 'no effect without a zone'],
  [['resyncperiod 1m'], '"resyncperiod" was removed'],
  [['endpoint http://127.0.0.1:1 http://127.0.0.1:2'], 'only the first endpoint'],
  [['tls a b c'], 'no effect without "endpoint"'],
  [['transfer to *'], '"transfer" directive'],
  [['noendpoints', 'ignore empty_service'], 'hides them all'],
])('%j loads with a warning', async (options, words) => {
  expect(await check(options)).toEqual({ errors: [], warnings: [expect.stringContaining(words)] });
});

test.each([
  'apiserver_qps 1e2',
  'apiserver_qps +Inf',
  'apiserver_burst 9999999999',
  'labels a in ()',
  'labels ""',
])('%s loads', async (option) => {
  expect(await check([option])).toEqual({ errors: [], warnings: [] });
});

test('reverse zones without fallthrough draw a warning, unless they are only the cluster network', async () => {
  const zones = 'cluster.local in-addr.arpa ip6.arpa';
  expect((await check(['fallthrough ip6.arpa'], zones)).warnings).toEqual([
    expect.stringContaining('add "fallthrough in-addr.arpa"'),
  ]);
  expect((await check(['fallthrough'], zones)).warnings).toEqual([]);
  expect((await check([], 'cluster.local 10.96.0.0/12')).warnings).toEqual([]);
});

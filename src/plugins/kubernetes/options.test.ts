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
  [['multicluster'], 'no effect without a zone'],
  [['resyncperiod 1m'], '"resyncperiod" was removed'],
  [['endpoint http://127.0.0.1:1 http://127.0.0.1:2'], 'only the first endpoint'],
  [['tls a b c'], 'no effect without "endpoint"'],
  [['transfer to *'], '"transfer" directive'],
  [['noendpoints', 'ignore empty_service'], 'hides them all'],
])('%j loads with a warning', async (options, words) => {
  expect(await check(options)).toEqual({ errors: [], warnings: [expect.stringContaining(words)] });
});

test('reverse zones without fallthrough draw a warning, unless they are only the cluster network', async () => {
  const zones = 'cluster.local in-addr.arpa ip6.arpa';
  expect((await check(['fallthrough ip6.arpa'], zones)).warnings).toEqual([
    expect.stringContaining('add "fallthrough in-addr.arpa"'),
  ]);
  expect((await check(['fallthrough'], zones)).warnings).toEqual([]);
  expect((await check([], 'cluster.local 10.96.0.0/12')).warnings).toEqual([]);
});

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { service } from '../lab/objects.ts';
import { scratchDirectory } from '../lab/resources.ts';

const OPTIONAL =
  /^src\/plugins\/(k8s_gateway|dnstap|alternate|multicluster)\/|\/(doh|https-\w+|ingresses|gateway-api)\.ts$/;

test('a server runs no module of a directive or an upstream that its Corefile lacks', async () => {
  const coverage = scratchDirectory();
  const server = await DnsServer.start(
    '. {\nbind 127.0.0.1\nready {$READY}\nkubernetes cluster.local {\nmanifests m\n}\ncache\nforward . 127.0.0.1:9\n}',
    {
      command: TRUENAME,
      env: { NODE_V8_COVERAGE: coverage },
      files: { 'm/web.json': JSON.stringify(service('shop', 'web', { clusterIP: '10.96.0.5' })) },
    },
  );
  await server.untilReady();
  await server.process.stop('SIGTERM');
  // The bundle wraps each module in a function that is named after its file.
  const run = readdirSync(coverage)
    .flatMap((file) => JSON.parse(readFileSync(join(coverage, file), 'utf8')).result)
    .flatMap(({ functions }) => functions)
    .flatMap(({ functionName, ranges }) => (ranges[0].count > 0 ? functionName : []));
  expect(run).toContain('src/plugins/forward/plugin.ts');
  expect(run.filter((name) => OPTIONAL.test(name))).toEqual([]);
});

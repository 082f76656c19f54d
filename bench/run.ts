import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { CURRENT_COREDNS } from '../test/lab/dns-server.ts';
import { CONTROL_PLANE, missingOf, NAMESPACES } from '../test/lab/programs.ts';
import { scoped } from '../test/lab/resources.ts';
import { measureBystander } from './bystander.ts';
import { drawChart } from './chart.ts';
import { peerVersions } from './contenders.ts';
import { FORWARDING_ROWS, measureForwarding } from './forwarding.ts';
import { measureIdleNode } from './idle-node.ts';
import { buildNativePrograms, leaveServerCore } from './machine.ts';
import { Results } from './results.ts';
import { ROWS } from './rows.ts';
import { Session } from './session.ts';
import type { Settings } from './settings.ts';
import { measurePodMemory, measureTenants } from './tenants.ts';

/** Every tenth Service is headless, which leaves 5,000 with a cluster IP. */
const SMALL_CLUSTER = { services: 5556, endpoints: 16_668 };
const LARGE_CLUSTER = { services: 10_000, endpoints: 150_000 };
type Measurements<T> = Readonly<Record<string, (given: T) => Promise<void>>>;
const ON_SMALL_CLUSTER: Measurements<Session> = {
  workers: (session) => session.workers(),
  latency: (session) => session.latencyAndMemory(),
};
const ON_LARGE_CLUSTER: Measurements<Session> = {
  ready: (session) => session.readyTime(),
  relist: (session) => session.latencyDuringRelist(),
};
const ON_THEIR_OWN: Measurements<Settings> = {
  bystander: measureBystander,
  'idle-node': measureIdleNode,
  tenants: measureTenants,
  'pod-memory': measurePodMemory,
};
const NAMES = [
  ...ROWS.map(({ name }) => name),
  ...Object.keys({ ...ON_SMALL_CLUSTER, ...ON_LARGE_CLUSTER, ...ON_THEIR_OWN }),
  ...FORWARDING_ROWS,
];

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string', default: '5' },
    seconds: { type: 'string', default: '2' },
    rate: { type: 'string', default: '5000' },
    chart: { type: 'string' },
  },
});
const wanted = new Set(positionals.length > 0 ? positionals : NAMES);
const missing = missingOf([
  ...CONTROL_PLANE,
  ...NAMESPACES,
  'cc',
  'openssl',
  'taskset',
  'chrt',
  ...CURRENT_COREDNS,
  'dnsmasq',
  'unbound',
]);
if (missing.length > 0 || positionals.some((name) => !NAMES.includes(name))) {
  console.error(
    `Usage: npm run bench -- [--rounds N] [--seconds S] [--rate N] [--chart FILE] [${NAMES.join(' ')}]`,
  );
  if (missing.length > 0) console.error(`It needs ${missing.join(', ')}.`);
  process.exit(2);
}

if (!process.env.TRUENAME_COREDNS && wanted.delete('view')) {
  console.error('The row "view" needs TRUENAME_COREDNS, since the packaged CoreDNS lacks that directive.');
  if (positionals.length > 0) process.exit(2);
}

await leaveServerCore();
const results = new Results();
const settings: Settings = {
  programs: await buildNativePrograms(),
  results,
  rounds: Number(values.rounds),
  seconds: Number(values.seconds),
};
console.log(`${cpus().length} × ${cpus()[0]?.model}; Node ${process.versions.node}, ${await peerVersions()}`);
console.log(
  `Median (least–most) of ${settings.rounds} interleaved rounds of ${settings.seconds} s, on one pinned core.`,
);

for (const large of [false, true]) {
  const rows = ROWS.filter(({ name, largeCluster = false }) => wanted.has(name) && largeCluster === large);
  const others = Object.entries(large ? ON_LARGE_CLUSTER : ON_SMALL_CLUSTER).filter(([name]) =>
    wanted.has(name),
  );
  if (rows.length + others.length === 0) continue;
  await scoped(async () => {
    const session = await Session.open(settings, large ? LARGE_CLUSTER : SMALL_CLUSTER);
    for (const row of rows) await session.throughput(row);
    for (const [, measure] of others) await measure(session);
  });
}
for (const [name, measure] of Object.entries(ON_THEIR_OWN)) {
  if (wanted.has(name)) await scoped(() => measure(settings));
}

for (const row of FORWARDING_ROWS)
  if (wanted.has(row)) await measureForwarding(settings, row, Number(values.rate));

if (values.chart) writeFileSync(values.chart, drawChart(results.bars));
console.log(results.misses.length > 0 ? `\nMissed: ${results.misses.join('; ')}` : '\nEvery target was met.');
process.exit(results.misses.length > 0 ? 1 : 0);

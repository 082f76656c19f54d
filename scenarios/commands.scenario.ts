import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { AdminClient } from '../src/admin/client.ts';
import { run } from '../test/lab/child.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { CONTROL_PLANE } from '../test/lab/programs.ts';
import { releaseLater, scratchDirectory } from '../test/lab/resources.ts';
import { seedCluster } from '../test/lab/seed.ts';
import { inParallel, range } from '../test/lab/waiting.ts';
import { answering, MockUpstream } from '../test/support/mock-upstream.ts';
import type { Report, Scenario } from './scenario.ts';

const CACHED_NAMES = 30_000;
/** A command shares a pod of 170 MiB with a server that may take 120. */
const MAX_OWN_MEMORY = 25;

/** Node's own code is mapped from the same file as the server's, so only anonymous memory adds to the pod's. */
const MEMORY_PROBE = `
const read = (field) => +new RegExp(field + ':\\\\s*(\\\\d+)').exec(require('fs').readFileSync('/proc/self/status', 'utf8'))[1];
let own = 0;
const sample = () => (own = Math.max(own, read('RssAnon')));
setInterval(sample, 20).unref();
process.on('exit', () => require('fs').writeFileSync(__dirname + '/peak', JSON.stringify([read('VmHWM'), sample()])));`;

async function measureCommand(report: Report, args: readonly string[], admin: AdminClient): Promise<string> {
  const directory = scratchDirectory({ 'probe.cjs': MEMORY_PROBE });
  const env = { NODE_OPTIONS: `--require ${join(directory, 'probe.cjs')}` };
  const output = await run([...TRUENAME, ...args, '--admin', admin.path], { env });
  const [resident, own] = JSON.parse(readFileSync(join(directory, 'peak'), 'utf8'));
  const label = args.slice(0, args[0] === 'cache' ? 2 : 1).join(' ');
  report.note(`${label}: peak RSS`, resident / 1024, 'MiB');
  report.atMost(`${label}: of which not shared with the server`, own / 1024, MAX_OWN_MEMORY, 'MiB');
  return output;
}

export default {
  title: "The operator's commands stay small and leave the server responsive, with 150,000 endpoints",
  needs: CONTROL_PLANE,
  async run(report): Promise<void> {
    const plane = await ControlPlane.start();
    await seedCluster(plane, { services: 10_000, endpoints: 150_000 });
    const upstream = await MockUpstream.start(answering('192.0.2.1', 3600), { record: false });
    releaseLater(() => upstream.close());
    const admin = new AdminClient(join(scratchDirectory(), 'admin'));
    const corefile = `. {
      bind 127.0.0.1
      ready {$READY}
      prometheus {$METRICS} {
        runtime_metrics
      }
      kubernetes cluster.local in-addr.arpa {
        kubeconfig ${plane.kubeconfig()}
      }
      cache {
        success ${2 * CACHED_NAMES}
      }
      forward . ${upstream.address}
    }`;
    const server = await DnsServer.start(corefile, { command: TRUENAME, args: ['-admin', admin.path] });
    await server.untilReady();
    await inParallel(range(CACHED_NAMES), 32, (index) => server.ask(`host-${index}.example.net`));
    report.note("the server's RSS before", server.process.rssMiB(), 'MiB');

    /** Reading the gauge resets it. */
    async function longestPause(): Promise<number> {
      const { body } = await server.probe('metrics');
      return 1000 * Number(/^truename_event_loop_pause_max_seconds (.+)$/m.exec(body)?.[1]);
    }
    async function timed(label: string, work: () => Promise<unknown>): Promise<void> {
      await longestPause();
      const cpuBefore = server.process.cpuSeconds();
      await work();
      report.note(`${label}: the server's CPU`, server.process.cpuSeconds() - cpuBefore, 's');
      report.atMost(`${label}: the server's longest pause`, await longestPause(), 100, 'ms');
    }

    await timed('explain', () => measureCommand(report, ['explain', 'service-9', '-n', 'team-0'], admin));
    await timed('top', () => measureCommand(report, ['top', '--interval', '100ms', '--count', '30'], admin));
    await timed('cache dump', async () => {
      const dump = await measureCommand(report, ['cache', 'dump'], admin);
      report.equal('cache dump: entries', dump.split('NOERROR').length - 1, CACHED_NAMES);
    });
    await timed('cache flush', () => measureCommand(report, ['cache', 'flush', '.', '--subtree'], admin));
    await timed('digest', async () => {
      const { clusters } = await admin.get('status', { digest: true });
      report.equal('digest: endpoints', clusters[0]?.digest?.endpoints ?? 0, 150_000);
    });
    await timed('names', async () => {
      let count = 0;
      for await (const _ of admin.stream('names', {})) count++;
      report.atLeast('names: questions', count, 150_000);
    });
    report.note("the server's RSS after", server.process.rssMiB(), 'MiB');
  },
} satisfies Scenario;

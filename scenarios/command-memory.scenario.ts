import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { addressOf, launch, logLine, metricsOf } from '../test/commands/command.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { COREDNS, DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { CONTROL_PLANE } from '../test/lab/programs.ts';
import { scratchDirectory } from '../test/lab/resources.ts';
import { seedCluster } from '../test/lab/seed.ts';
import { range } from '../test/lab/waiting.ts';
import type { Report, Scenario } from './scenario.ts';

/*
 * `kubectl exec` runs a command within the server's memory limit. The pages of Node's binary are the
 * server's too, so what the command adds to the pod is its anonymous memory.
 */

const MAX_OWN_MEMORY = 50;
const QUESTIONS = ['--limit', '20000', '--rate', '2000'];
const LOG_LINES = 1_000_000;

function memoryOf(pid: number, field: string): number {
  try {
    const status = readFileSync(`/proc/${pid}/status`, 'utf8');
    return Number(new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(status)?.[1] ?? 0) / 1024;
  } catch {
    return 0;
  }
}

async function measure(report: Report, label: string, args: readonly string[]): Promise<void> {
  const command = launch([...args, '--json']);
  let own = 0;
  let resident = 0;
  while (command.isRunning) {
    own = Math.max(own, memoryOf(command.pid, 'RssAnon'));
    resident = Math.max(resident, memoryOf(command.pid, 'VmHWM'));
    await sleep(10);
  }
  const { status, stdout } = await command.exited;
  const { sent, same } = JSON.parse(stdout);
  report.equal(`${label}: exit code`, status, 0);
  report.note(`${label}: work`, sent ? JSON.stringify(sent) : `${same} questions agree`);
  report.note(`${label}: peak RSS`, resident, 'MiB');
  report.atMost(`${label}: peak anonymous memory`, own, MAX_OWN_MEMORY, 'MiB');
}

export default {
  title:
    '`doctor` and `compare` stay small beside 10,000 Services, 150,000 endpoints and a million log lines',
  needs: [...CONTROL_PLANE, 'coredns'],
  async run(report): Promise<void> {
    const plane = await ControlPlane.start({ controllers: false });
    const services = await seedCluster(plane, { services: 10_000, endpoints: 150_000 });
    const kubeconfig = plane.kubeconfig();
    const corefile = `. {
      bind 127.0.0.1
      ready {$READY}
      prometheus {$METRICS}
      kubernetes cluster.local in-addr.arpa ip6.arpa {
        kubeconfig ${kubeconfig} lab
      }
    }`;
    const directory = scratchDirectory();
    const [socket, log] = [join(directory, 'admin'), join(directory, 'log')];
    const theirs = await DnsServer.start(corefile, { command: COREDNS });
    const ours = await DnsServer.start(corefile, { command: TRUENAME, args: ['-admin', socket] });
    for (const server of [theirs, ours]) await server.untilReady();
    const lines = services.map(({ name, namespace }) =>
      logLine('A', `pod.${name}.${namespace}.svc.cluster.local.`),
    );
    for (const _ of range(LOG_LINES / lines.length)) appendFileSync(log, `${lines.join('\n')}\n`);

    const compare = ['compare', addressOf(theirs), addressOf(ours), ...QUESTIONS];
    await measure(report, 'compare --log', [...compare, '--log', log]);
    await measure(report, 'compare --cluster', [...compare, '--cluster', '--admin', socket]);
    await measure(report, 'compare --kubeconfig', [...compare, '--kubeconfig', kubeconfig]);
    await measure(report, 'doctor beside truename', ['doctor', '--admin', socket]);
    const pointed = [
      '--server',
      addressOf(theirs),
      '--metrics',
      metricsOf(theirs),
      '--kubeconfig',
      kubeconfig,
    ];
    await measure(report, 'doctor on CoreDNS and its log', ['doctor', ...pointed, '--log', log]);
  },
} satisfies Scenario;

import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Message } from '../../src/wire/message.ts';
import { run } from '../../test/lab/child.ts';
import { DnsServer, type DnsServerOptions } from '../../test/lab/dns-server.ts';
import { outcomeOf } from '../../test/lab/lookups.ts';
import { releaseLater } from '../../test/lab/resources.ts';
import { MockUpstream, type Script } from '../../test/support/mock-upstream.ts';
import { CLUSTER_FILES, SERVICE_ADDRESS, SERVICE_NAME } from '../../test/support/small-cluster.ts';
import type { Report } from '../scenario.ts';
import { whileAsking } from './query-stream.ts';

/** The stock pod's limit is 170. */
const MAX_RSS = 120;
const FLOODER_ADDRESS = '127.0.0.2';

export interface Flood {
  readonly seconds: number;
  /** Names a second that were never asked before. */
  readonly freshRate: number;
  /** Queries a second for one and the same name. */
  readonly retryRate: number;
  /** The fresh names lie under these in turn, by default under `example.net.`. */
  readonly parents?: readonly string[];
}

export async function upstreamThat(script: Script): Promise<MockUpstream> {
  const upstream = await MockUpstream.start(script, { record: false });
  releaseLater(() => upstream.close());
  return upstream;
}

/** kubeadm's Corefile with the cluster read from files. `more` stands in the block, after `forward`. */
export function clusterCorefile(to: string, forwardOptions: string, more: string): string {
  return `. {
    errors
    kubernetes cluster.local in-addr.arpa ip6.arpa {
      manifests cluster
      fallthrough in-addr.arpa ip6.arpa
    }
    prometheus {$METRICS}
    forward . ${to} {
      ${forwardOptions}
    }
    cache 30
    reload
    loadbalance
    ${more}
  }`;
}

export function startInFrontOf(
  upstreams: readonly MockUpstream[],
  forwardOptions = '',
  { more = '', ...options }: DnsServerOptions & { readonly more?: string } = {},
): Promise<DnsServer> {
  const to = upstreams.map(({ address }) => address).join(' ');
  const corefile = clusterCorefile(to, forwardOptions, `bind 127.0.0.1\nloop\n${more}`);
  return DnsServer.start(corefile, { files: CLUSTER_FILES, stdout: 'discard', ...options });
}

/** Floods from an address of its own, and gives the rate that it reached. */
export async function flood(server: DnsServer, plan: Flood): Promise<number> {
  const orders = JSON.stringify({ ...plan, port: server.address.port, from: FLOODER_ADDRESS });
  const command = [process.execPath, '--import', 'tsx', join(import.meta.dirname, 'flooder.ts'), orders];
  const sent = await server.reach(() => run(command));
  return Number(sent) / plan.seconds;
}

/** The milliseconds that each lookup took while `work` ran. One that failed or was lost took for ever. */
export async function timeLookups(
  server: DnsServer,
  { rate, name, expected }: { rate: number; name(serial: number): string; expected: string },
  work: () => Promise<unknown>,
): Promise<number[]> {
  const sentAt: number[] = [];
  const times: number[] = [];
  function timedName(serial: number): string {
    sentAt[serial] = performance.now();
    times[serial] = Number.POSITIVE_INFINITY;
    return name(serial);
  }
  function onReply(reply: Message): void {
    if (outcomeOf(reply) === expected) times[reply.id] = performance.now() - (sentAt[reply.id] as number);
  }
  await whileAsking(server, { rate, name: timedName, onReply }, work);
  return times;
}

export function percentWithin(times: readonly number[], limit: number): number {
  return (100 * times.filter((time) => time <= limit).length) / times.length;
}

/** Tells a slow server from a busy machine. */
function secondsRunnable(server: DnsServer): number {
  const path = `/proc/${server.process.pid}/schedstat`;
  return existsSync(path) ? Number(readFileSync(path, 'utf8').split(' ')[1]) / 1e9 : Number.NaN;
}

/** The two bounds that hold under any abuse: cluster names are answered, and memory stays small. */
export async function expectUnharmed(
  report: Report,
  label: string,
  server: DnsServer,
  abuse: () => Promise<unknown>,
): Promise<void> {
  const times = await timeLookups(
    server,
    { rate: 200, name: () => SERVICE_NAME, expected: SERVICE_ADDRESS },
    abuse,
  );
  report.atLeast(`${label}: cluster lookups within 1 s`, percentWithin(times, 1000), 99.9, '%');
  expectBoundedMemory(report, label, server);
  report.note(`${label}: CPU time`, server.process.cpuSeconds(), 's');
  report.note(`${label}: time spent waiting for a core`, secondsRunnable(server), 's');
}

export function expectBoundedMemory(report: Report, label: string, server: DnsServer): void {
  report.atMost(`${label}: peak RSS`, server.process.peakRssMiB(), MAX_RSS, 'MiB');
}

import { readdirSync, readFileSync } from 'node:fs';
import { monitorEventLoopDelay, performance } from 'node:perf_hooks';
import { getHeapStatistics } from 'node:v8';
import type { Cell, Metrics } from '../../base/metrics.ts';
import { VERSION } from '../../base/package-version.ts';
import type { Closable } from '../../chain/plugin.ts';

const LOOP_SAMPLE_INTERVAL = 10;

const TRAFFIC = [
  [
    'process_network_receive_bytes_total',
    'InOctets',
    "IPv4 bytes that the process's network namespace received.",
  ],
  [
    'process_network_transmit_bytes_total',
    'OutOctets',
    "IPv4 bytes that the process's network namespace sent.",
  ],
] as const;

const gauge = (metrics: Metrics, name: string, help: string): Cell => metrics.gauge({ name, help }).with();

/** What dashboards read of any Go program, under the same names. */
export function reportProcess(metrics: Metrics): Closable {
  const build = metrics.gauge({
    name: 'coredns_build_info',
    help: 'The version of the server, and of Node in place of Go.',
    labels: ['version', 'revision', 'goversion'],
  });
  build.with(VERSION, 'truename', `node${process.versions.node}`).value = 1;
  gauge(metrics, 'process_start_time_seconds', 'When the process started.').value =
    performance.timeOrigin / 1000;
  const cpu = metrics
    .counter({ name: 'process_cpu_seconds_total', help: 'User and system CPU time.' })
    .with();
  const resident = gauge(metrics, 'process_resident_memory_bytes', 'Resident memory.');
  const heapUsed = gauge(metrics, 'truename_heap_used_bytes', 'JavaScript heap in use.');
  const heapLimit = gauge(
    metrics,
    'truename_heap_limit_bytes',
    'The most that the JavaScript heap may take.',
  );
  const close = metrics.beforeCollect(() => {
    const { user, system } = process.cpuUsage();
    const heap = getHeapStatistics();
    cpu.value = (user + system) / 1e6;
    resident.value = process.memoryUsage.rss();
    heapUsed.value = heap.used_heap_size;
    heapLimit.value = heap.heap_size_limit;
    readFromProc(metrics);
  });
  return { close };
}

function readFromProc(metrics: Metrics): void {
  const read = (name: string): string => readFileSync(`/proc/self/${name}`, 'utf8');
  try {
    const open = readdirSync('/proc/self/fd').length - 1;
    const limits = read('limits');
    // Go's collector gives the largest 64-bit number for "unlimited".
    const limit = (name: string): number =>
      Number(new RegExp(`^Max ${name}\\s+(\\d+)`, 'm').exec(limits)?.[1] ?? 2 ** 64);
    const virtualKiB = Number(/^VmSize:\s*(\d+)/m.exec(read('status'))?.[1]);
    gauge(metrics, 'process_open_fds', 'Open file descriptors.').value = open;
    gauge(metrics, 'process_max_fds', 'The limit on open file descriptors.').value = limit('open files');
    gauge(metrics, 'process_virtual_memory_bytes', 'Address space in use.').value = virtualKiB * 1024;
    gauge(metrics, 'process_virtual_memory_max_bytes', 'The limit on address space.').value =
      limit('address space');

    const [names = [], counts = []] = (read('net/netstat').match(/^IpExt:.*/gm) ?? []).map((row) =>
      row.split(' '),
    );
    for (const [name, column, help] of TRAFFIC) {
      metrics.counter({ name, help }).with().value = Number(counts[names.indexOf(column)] ?? 0);
    }
  } catch {
    // Without /proc these series are left out.
  }
}

/** Sampling the event loop wakes an idle server a hundred times a second, so it is done only on request. */
export function reportRuntime(metrics: Metrics): Closable {
  const delays = monitorEventLoopDelay({ resolution: LOOP_SAMPLE_INTERVAL });
  const pause = gauge(
    metrics,
    'truename_event_loop_pause_max_seconds',
    'The longest pause since the last scrape.',
  );
  const heapTotal = gauge(metrics, 'truename_heap_size_bytes', 'Memory reserved for the JavaScript heap.');
  const external = gauge(metrics, 'truename_external_memory_bytes', 'Buffers outside the JavaScript heap.');
  const busy = metrics
    .counter({
      name: 'truename_event_loop_busy_seconds_total',
      help: 'Time in which the event loop was not waiting.',
    })
    .with();
  delays.enable();
  const cancel = metrics.beforeCollect((isScrape) => {
    const heap = getHeapStatistics();
    pause.value = Math.max(delays.max / 1e6 - LOOP_SAMPLE_INTERVAL, 0) / 1000;
    if (isScrape) delays.reset();
    heapTotal.value = heap.total_heap_size;
    external.value = heap.external_memory;
    busy.value = performance.eventLoopUtilization().active / 1000;
  });
  return {
    close(): void {
      cancel();
      delays.disable();
    },
  };
}

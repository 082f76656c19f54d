import { setTimeout as sleep } from 'node:timers/promises';
import { DnsServer } from '../test/lab/dns-server.ts';
import { lookUp } from '../test/lab/lookups.ts';
import { releaseLater } from '../test/lab/resources.ts';
import { SteadyLoad, tally } from '../test/lab/steady-load.ts';
import { answering, MockUpstream } from '../test/support/mock-upstream.ts';
import type { Scenario } from './scenario.ts';

const ADDRESS = '192.0.2.1';
/** In milliseconds: how long the process is stopped each time, and how long it then runs. */
const CYCLES = [
  { stopped: 300, running: 3, times: 60 },
  { stopped: 6000, running: 50, times: 4 },
];
const ROUND = 100;
/** Long enough to tell a lost query from one that waits. */
const TIMEOUT = 30_000;

export default {
  title:
    'a server that is stopped for 99% of the time, as one on a busy node is, answers late and loses nothing',
  needs: [],
  async run(report): Promise<void> {
    const upstream = await MockUpstream.start((query) => ({ ...answering(ADDRESS)(query), delay: 20 }));
    releaseLater(() => upstream.close());
    let serial = 0;
    for (const { stopped, running, times } of CYCLES) {
      const server = await DnsServer.start(`. {
        bind 127.0.0.1
        prometheus {$METRICS}
        hosts {\n ${ADDRESS} inside.example\n fallthrough\n }
        cache
        forward . ${upstream.address}
      }`);
      const asker = (tcp: boolean, name: () => string) => (): Promise<string> =>
        lookUp(server, name(), 'A', { tcp, timeout: TIMEOUT }).catch(
          () => `no reply over ${tcp ? 'TCP' : 'UDP'}`,
        );
      const askers = [false, true].flatMap((tcp) => [
        asker(tcp, () => 'inside.example'),
        asker(tcp, () => `n${serial++}.outside.example`),
      ]);
      const load = new SteadyLoad(askers, ROUND);
      for (let cycle = 0; cycle < times; cycle++) {
        await sleep(running);
        server.process.signal('SIGSTOP');
        await sleep(stopped);
        server.process.signal('SIGCONT');
      }
      const attempts = await load.stop();
      const lost = attempts.filter(({ outcome }) => outcome !== ADDRESS);
      report.atMost(
        `stopped for ${stopped} ms at a time: lost of ${attempts.length} lookups`,
        lost.length,
        0,
      );
      for (const [outcome, count] of Object.entries(tally(lost))) report.note(`  ${outcome}`, count);
      report.atMost('  dropped from the queue', await server.metric('truename_queue_dropped_total'), 0);
      report.note(
        '  longest wait',
        Math.max(...attempts.map(({ sentAt, endedAt }) => endedAt - sentAt)),
        'ms',
      );
    }
  },
} satisfies Scenario;

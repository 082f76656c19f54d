import { resolve } from 'node:path';
import { DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { barrage, barrageCorefile } from '../test/support/barrage.ts';
import { seededRandom } from '../test/support/test-runtime.ts';
import type { Scenario } from './scenario.ts';

const PACKETS = 1_000_000;

export default {
  title: 'a million mutated packets',
  needs: [],
  async run(report): Promise<void> {
    const corefile = barrageCorefile(resolve(import.meta.dirname, '../examples/manifests'));
    const server = await DnsServer.start(corefile, { command: TRUENAME, stdout: 'discard' });
    const { answered, dropped, faults } = await barrage(server.address, PACKETS, seededRandom(2));
    report.note('answered', answered);
    report.note('dropped, as responses or fragments', dropped);
    report.atMost(`wrongly handled ${faults[0] ?? ''}`, faults.length, 0);
    report.atMost('recovered panics', await server.metric('coredns_panics_total'), 0);
    report.note('peak RSS', server.process.peakRssMiB(), 'MiB');
  },
} satisfies Scenario;

import type { ByteString } from '../src/base/bytes.ts';
import { RecordType } from '../src/wire/constants.ts';
import { makeRecord, textData } from '../src/wire/records.ts';
import { DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { releaseLater, scoped } from '../test/lab/resources.ts';
import { inParallel, range } from '../test/lab/waiting.ts';
import { answering, MockUpstream, type Script } from '../test/support/mock-upstream.ts';
import type { Report, Scenario } from './scenario.ts';

/*
 * A Corefile allows a million entries, and clients ask for more distinct names than the pod could hold.
 * Each name is asked twice, so that the answer table fills as well.
 */

const MEBIBYTE = 1 << 20;
const MAX_RSS = 120;
const LARGE_TEXT = textData(['x'.repeat(30_000) as ByteString]);

const large: Script = ({ name }) => ({ answer: [makeRecord(name, RecordType.TXT, 3600, LARGE_TEXT)] });

async function overfill(
  report: Report,
  label: string,
  names: number,
  type: string,
  script: Script,
): Promise<void> {
  const upstream = await MockUpstream.start(script, { record: false });
  releaseLater(() => upstream.close());
  const corefile = `. {
    bind 127.0.0.1
    prometheus {$METRICS}
    cache {
      success 1000000
    }
    forward . ${upstream.address}
  }`;
  const server = await DnsServer.start(corefile, { command: TRUENAME });
  await inParallel(range(names), 32, async (index) => {
    for (const _ of range(2)) await server.ask(`host-${index}.example.net`, type, { tcp: type === 'TXT' });
  });
  report.atMost(`${label}: peak RSS`, server.process.peakRssMiB(), MAX_RSS, 'MiB');
  report.atLeast(`${label}: evictions`, await server.metric('coredns_cache_evictions_total'), 1);
  report.note(`${label}: entries`, await server.metric('coredns_cache_entries'));
  report.note(`${label}: held`, (await server.metric('truename_cache_bytes')) / MEBIBYTE, 'MiB');
}

const scenario: Scenario = {
  title: 'A cache that is asked for more than it may hold stays within the memory of a pod',
  needs: [],
  async run(report: Report): Promise<void> {
    await scoped(() => overfill(report, 'one address each', 150_000, 'A', answering('192.0.2.1', 3600)));
    await scoped(() => overfill(report, '30 kB each', 4000, 'TXT', large));
  },
};

export default scenario;

import { formatHostPort } from '../../base/address.ts';
import { messageOf } from '../../base/errors.ts';
import { isIpWithZone } from '../../net/resolv-conf.ts';
import { resolveHostNames } from '../../plugins/forward/host-names.ts';
import { loadTlsClient } from '../../plugins/forward/tls.ts';
import { loopAdvice } from '../../upstream/loops/advice.ts';
import type { Target } from '../../upstream/settings.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';
import { ROOT } from '../../wire/name.ts';
import { isReply, type NameServer, type StubResult } from '../common/stub-resolver.ts';
import { placeOf } from './configuration.ts';
import { type Examination, freshName } from './examination.ts';
import type { Readings } from './readings.ts';
import { overHttps } from './upstream-https.ts';
import type { ConfiguredUpstream } from './upstreams.ts';

const MAX_UPSTREAMS = 16;
const SLOW = 1000;
/** CoreDNS gives up on a query after five seconds, and only then counts it. */
const LOOP_PATIENCE = 6000;

/** Why the reply is of no use. Undefined if it is. */
function faultOf(heard: StubResult): string | undefined {
  if (!isReply(heard)) return heard.silence;
  const isGood = heard.rcode === Rcode.NOERROR || heard.rcode === Rcode.NXDOMAIN;
  return isGood ? undefined : `it answers ${rcodeNames.format(heard.rcode)}`;
}

async function peerOf({ target, forward }: ConfiguredUpstream): Promise<NameServer> {
  let reached: Target = target;
  if (!isIpWithZone(target.host)) {
    const [found] = await resolveHostNames({ ...forward, sources: [{ kind: 'name', target }] });
    if (found?.kind === 'address') reached = found.target;
  }
  if (target.tlsName === undefined) return reached;
  const { connect } = await loadTlsClient(forward.line, forward.tlsFiles);
  if (target.httpPath) return { ...reached, carry: overHttps(reached, forward.settings.dohMethod, connect) };
  return { ...reached, connectTls: () => connect(reached, undefined) };
}

/** Asks each upstream for the SOA of the zone that it is trusted with. Tells whether all answer. */
export async function checkUpstreams(
  all: readonly ConfiguredUpstream[],
  examination: Examination,
): Promise<boolean> {
  const { notes } = examination;
  const upstreams = all.slice(0, MAX_UPSTREAMS);
  if (all.length > upstreams.length) {
    notes.skip('upstreams', `only the first ${MAX_UPSTREAMS} of ${all.length} upstreams are asked`);
  }
  const results = await Promise.all(upstreams.map((upstream) => tryUpstream(upstream, examination)));
  const failing: ConfiguredUpstream[] = [];
  for (const [index, { usual, overTcp, milliseconds }] of results.entries()) {
    const upstream = upstreams[index] as ConfiguredUpstream;
    const { target, forward } = upstream;
    const title = `${formatHostPort(target)} (${target.file ?? placeOf(forward.line)})`;
    if (usual) {
      failing.push(upstream);
      const remedy = 'check that resolver and the firewall on the way to it, or stop forwarding to it';
      notes.problem(
        'upstreams',
        `${title} fails for the zone "${forward.zones[0] ?? ROOT}": ${usual}`,
        remedy,
      );
    } else if (overTcp) {
      const remedy = `open TCP port ${target.port} to it, or answers too large for UDP will fail`;
      notes.warn('upstreams', `${title} answers over UDP, but not over TCP: ${overTcp}`, remedy);
    } else if (milliseconds > SLOW) {
      notes.warn('upstreams', `${title} took ${milliseconds} ms`, 'check its load, or use a closer resolver');
    } else notes.ok('upstreams', `${title} answers in ${milliseconds} ms`);
  }
  // One at a time, or a query that comes back could be anyone's.
  for (const upstream of failing.slice(0, 2)) await lookForLoop(upstream, examination);
  return failing.length === 0;
}

async function tryUpstream(
  upstream: ConfiguredUpstream,
  { asker, runtime: { clock } }: Examination,
): Promise<{ usual: string | undefined; overTcp?: string | undefined; milliseconds: number }> {
  const { zones, settings } = upstream.forward;
  let peer: NameServer;
  try {
    peer = await peerOf(upstream);
  } catch (error) {
    return { usual: messageOf(error), milliseconds: 0 };
  }
  const inquiry = { name: zones[0] ?? ROOT, type: RecordType.SOA, tcp: settings.transport === 'tcp' };
  let startedAt = clock.now();
  let heard = await asker.ask(peer, inquiry);
  if (!isReply(heard)) {
    startedAt = clock.now();
    heard = await asker.ask(peer, inquiry);
  }
  const result = { usual: faultOf(heard), milliseconds: Math.ceil(clock.now() - startedAt) };
  if (result.usual || inquiry.tcp || upstream.target.tlsName !== undefined) return result;
  return { ...result, overTcp: faultOf(await asker.ask(peer, { ...inquiry, tcp: true })) };
}

/**
 * Asks the upstream, and not the server, a question of a type that clients never ask. If the server's
 * count of that type goes up, the upstream has passed the question on to it. truename finds its own loops.
 */
async function lookForLoop(
  upstream: ConfiguredUpstream,
  { asker, readings, notes, runtime }: Examination,
): Promise<void> {
  const witnesses = readings.flatMap(({ program, again }) => (program === 'CoreDNS' && again ? again : []));
  const name = freshName(upstream.forward.zones[0] ?? ROOT, runtime.random);
  if (witnesses.length === 0 || !name) return;
  const countIn = (each: Readings): number => each.sum('coredns_dns_requests_total', { type: 'NSEC3' });
  const count = async (): Promise<number> =>
    (await Promise.all(witnesses.map((read) => read()))).reduce((sum, each) => sum + countIn(each), 0);
  const address = formatHostPort(upstream.target);
  try {
    const before = await count();
    await asker.ask(await peerOf(upstream), { name, type: RecordType.NSEC3 }, LOOP_PATIENCE);
    const returned = (await count()) - before;
    if (returned <= 0) return;
    const { cause, remedy } = loopAdvice(upstream.target);
    notes.clue(
      'loop',
      'seen',
      `a question put to the upstream ${address} arrived at the server: ${cause}`,
      remedy,
    );
  } catch (error) {
    notes.clue(
      'loop',
      'note',
      `could not test whether ${address} leads back to the server: ${messageOf(error)}`,
    );
  }
}

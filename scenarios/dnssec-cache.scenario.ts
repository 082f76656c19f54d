import { setTimeout as sleep } from 'node:timers/promises';
import { Flag, Rcode, RecordType } from '../src/wire/constants.ts';
import type { Command } from '../test/lab/child.ts';
import { COREDNS, DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { startValidatingResolver, VALIDATING_RESOLVER } from '../test/lab/validating-resolver.ts';
import type { Answer, AskOptions } from '../test/support/dns-client.ts';
import type { Report, Scenario } from './scenario.ts';

/*
 * The incident: a signed name leads through aliases to an address. Each time its TTL ran out, the
 * next client, an ordinary one without EDNS, got an alias and a signature but no address, while
 * every client after it was answered correctly. The cache had changed the answer.
 *
 * Here a real validating resolver is the upstream. The entry expires again and again, a different
 * kind of client fills it each time, and every reply is held against what its client is owed.
 *
 * The lost address was mended in CoreDNS before 1.8.4, which plays the story too. That release still
 * lets the first client decide the AD bit, and hands data fetched with CD to everyone.
 */

const TTL = 2;
const PLAIN: AskOptions = { edns: false };
const FILLERS: readonly AskOptions[] = [
  PLAIN,
  { edns: 512, dnssecOk: true },
  { dnssecOk: true, checkingDisabled: true },
  { authenticData: true },
  { edns: false, tcp: true },
];

const has = (reply: Answer, type: number): boolean => reply.answer.some((record) => record.type === type);

/** For each way in which a cache can change an answer, how often it did. */
async function countFaults(command: Command, resolver: string): Promise<Map<string, number>> {
  const corefile = `. {\n bind 127.0.0.1\n cache ${TTL}\n forward . ${resolver}\n}`;
  const server = await DnsServer.start(corefile, { command });
  await server.process.waitFor('answer over UDP', () => server.ask('ns.example.net'));
  const faults = new Map<string, number>();
  const count = (fault: string, happened: boolean): void =>
    void faults.set(fault, (faults.get(fault) ?? 0) + Number(happened));

  for (const filler of FILLERS) {
    for (const client of [filler, PLAIN, { dnssecOk: true }, { authenticData: true }]) {
      let reply = await server.ask('www.example.net', 'A', client);
      const truncated = (reply.flags & Flag.TC) !== 0;
      count('truncated for a client whose whole answer fits', truncated && !client.dnssecOk);
      if (truncated) reply = await server.ask('www.example.net', 'A', { ...client, tcp: true });
      count('replies without the address', !has(reply, RecordType.A));
      count(
        'signatures without DO, or none with it',
        has(reply, RecordType.RRSIG) !== Boolean(client.dnssecOk),
      );
      const owedAd = Boolean(client.dnssecOk || client.authenticData);
      count(
        'AD set or clear against the query',
        !client.checkingDisabled && ((reply.flags & Flag.AD) !== 0) !== owedAd,
      );

      const forged = await server.ask('bogus.example.net', 'A', { ...client, tcp: true });
      count(
        'forged data for a client that wants checking',
        !client.checkingDisabled && forged.rcode !== Rcode.SERVFAIL,
      );
    }
    // Long enough for a kept SERVFAIL to go as well.
    await sleep(5100);
  }
  return faults;
}

const scenario: Scenario = {
  title: 'A cache in front of a validating resolver gives every client the same answer, hit or miss',
  needs: [...VALIDATING_RESOLVER, 'coredns'],
  async run(report: Report): Promise<void> {
    const resolver = await startValidatingResolver();
    const [ours, theirs] = await Promise.all([
      countFaults(TRUENAME, resolver),
      countFaults(COREDNS, resolver),
    ]);
    for (const [fault, count] of ours) report.equal(fault, count, 0);
    for (const [fault, count] of theirs) report.note(`CoreDNS: ${fault}`, count);
    const changedByCoredns = [...theirs.values()].reduce((sum, count) => sum + count);
    report.atLeast('CoreDNS: faults in all', changedByCoredns, 1);
  },
};

export default scenario;

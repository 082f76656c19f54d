import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { isIP } from 'node:net';
import type { AdminClient } from '../../admin/client.ts';
import type { NodeStatus } from '../../admin/node-status.ts';
import { formatHostPort, type HostPort } from '../../base/address.ts';
import { RecordType } from '../../wire/constants.ts';
import { typeNames } from '../../wire/mnemonics.ts';
import { closestZone, type LowerName, toName } from '../../wire/name.ts';
import { fullOutlineOf, type Outline, outlineOf } from '../common/outline.ts';
import { isReply, type NameServer, type StubQuery } from '../common/stub-resolver.ts';
import { counted } from '../common/words.ts';
import type { Examination } from './examination.ts';
import type { FindingList } from './findings.ts';

const MAX_SHOWN = 10;
const SAMPLE_SIZE = 60;
/** Names are taken evenly from this many, which costs the server little. */
const SAMPLED_FROM = 6000;

/** What a node's status shows without any question. */
export function reportNode(
  { absence, isBehind, bypassed, leftToCentral }: NodeStatus,
  notes: FindingList,
): void {
  if (isBehind) {
    const remedy = 'see its log: it cannot run the new one, or waits for data that the relay has not listed';
    notes.problem('node', "this node does not run the relay's latest Corefile", remedy);
  } else if (absence) {
    const text = `this node asks the central servers for all their names, since ${absence}`;
    notes.warn('node', text, 'give the relays the central Corefile with -conf, and the version of the nodes');
  }
  for (const text of bypassed.slice(0, MAX_SHOWN))
    notes.warn(
      'node',
      text,
      "forward those names to the central servers in the node's template, or copy the line there",
    );
  if (bypassed.length > MAX_SHOWN)
    notes.skip('node', `${bypassed.length - MAX_SHOWN} more lines are bypassed`);
  for (const text of leftToCentral.slice(0, MAX_SHOWN))
    notes.ok('node', `left to the central servers: ${text}`);
}

async function sampleOf(server: AdminClient): Promise<StubQuery[]> {
  const all: StubQuery[] = [];
  try {
    for await (const { name, type } of server.stream('names', {})) {
      if (all.push({ name: toName(name), type: typeNames.parse(type) ?? RecordType.A }) === SAMPLED_FROM)
        break;
    }
  } catch {
    // A node without a copy of the cluster has no names of its own to show.
  }
  const step = Math.ceil(all.length / SAMPLE_SIZE);
  return all.filter((_, index) => index % step === 0);
}

function gistOf({ rcode, answer }: Outline, isExact: boolean): string {
  return isExact && answer.length > 0
    ? `${answer.slice(0, 3).join(', ')}${answer.length > 3 ? ` and ${answer.length - 3} more` : ''}`
    : rcode;
}

/** The address from which this host asks `server`. Nothing is sent. */
async function sourceFor({ host, port }: HostPort): Promise<string> {
  const socket = createSocket(isIP(host) === 4 ? 'udp4' : 'udp6');
  socket.connect(port, host);
  await once(socket, 'connect');
  const { address } = socket.address();
  socket.close();
  return address;
}

/** Asks a node and a central server the same questions. */
export async function compareWithCentral(
  node: { readonly status: NodeStatus; readonly admin: AdminClient; readonly address: HostPort },
  names: readonly LowerName[],
  { asker, notes, domain }: Examination,
): Promise<void> {
  const { central, mentioned, zones } = node.status;
  const [peer] = central;
  const always = { name: toName(`kubernetes.default.svc.${domain}`), type: RecordType.A };
  if (!peer)
    return notes.skip(
      'node',
      'no address of the central servers is known',
      'give the node -upstreamsvc or -fallback',
    );
  const heard = await asker.ask(peer, always);
  if (!isReply(heard)) {
    const text = `the central servers at ${formatHostPort(peer)} do not answer: ${heard.silence}`;
    return notes.problem('node', text, 'check their pods and their Service');
  }
  const isCentral = ({ name }: StubQuery): boolean =>
    zones[closestZone(name, Object.keys(zones) as LowerName[]) as LowerName] ?? false;
  const written = [...new Set([...names, ...mentioned])].map((name) => ({ name, type: RecordType.A }));
  const inquiries = [always, ...written, ...(await sampleOf(node.admin))].filter(isCentral);

  // Both must see one client, and a node may pass on whatever comes from its own local address.
  const from = isIP(peer.host) === isIP(node.address.host) ? await sourceFor(peer) : undefined;

  const differenceIn = async (inquiry: StubQuery): Promise<string | undefined> => {
    const ask = async (server: NameServer): Promise<Outline> =>
      outlineOf(fullOutlineOf(await asker.ask(server, inquiry)), inquiry);
    const [own, theirs] = await Promise.all([ask({ ...node.address, from }), ask(peer)]);
    // An outside name may have other addresses each time, and CoreDNS marks those that it has cached as its own.
    const isExact = own.flags.includes('AA') || (theirs.flags.includes('AA') && !theirs.flags.includes('RA'));
    if (own.rcode === theirs.rcode && (!isExact || own.answer.join() === theirs.answer.join()))
      return undefined;
    const question = `${inquiry.name} ${typeNames.format(inquiry.type)}`;
    return `${question} is ${gistOf(own, isExact)} on this node, and ${gistOf(theirs, isExact)} on the central servers`;
  };
  const differences: string[] = [];
  for (const inquiry of inquiries) {
    // The cluster may have changed between the two answers.
    const difference = (await differenceIn(inquiry)) && (await differenceIn(inquiry));
    if (difference && differences.push(difference) === MAX_SHOWN) break;
  }
  const remedy =
    "give the relays the central servers' Corefile, and let the node's template forward the name to them";
  for (const difference of differences) notes.problem('node', difference, remedy);
  if (differences.length === 0)
    notes.ok(
      'node',
      `it answers ${counted(inquiries.length, 'question')} as the central servers at ${formatHostPort(peer)} do`,
    );
}

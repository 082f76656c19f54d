import { readlinkSync } from 'node:fs';
import type { AdminClient } from '../../admin/client.ts';
import type { NodeStatus } from '../../admin/node-status.ts';
import type { Status } from '../../admin/protocol.ts';
import type { HostPort } from '../../base/address.ts';
import type { Corefile } from '../../corefile/corefile.ts';
import { isWildcard } from '../../transport/channel.ts';
import { counted } from '../common/words.ts';
import type { FindingList } from './findings.ts';
import { reportNode } from './node-check.ts';
import { Readings } from './readings.ts';

/** The truename that runs beside this command. */
export interface LocalServer {
  /** As it is served, whatever the file says by now. */
  readonly corefile: Corefile;
  readonly corefileName: string;
  /** The base of its relative paths. */
  readonly directory: string;
  readonly address: HostPort | undefined;
  readonly readings: Readings;
  /** A node that a relay feeds needs no access to the API server. */
  readonly usesRelay: boolean;
  readonly node: NodeStatus | undefined;
}

function workingDirectoryOf(pid: number): string {
  try {
    return readlinkSync(`/proc/${pid}/cwd`);
  } catch {
    return process.cwd();
  }
}

/** @throws UnreachableError */
export async function examineRunningServer(client: AdminClient, notes: FindingList): Promise<LocalServer> {
  const status = await client.get('status', { digest: true });
  reportStatus(status, notes);
  if (status.node) reportNode(status.node, notes);
  const { corefile, listeners, clusters, pid } = status;
  const plain = listeners.filter(({ scheme }) => scheme === 'dns');
  const listener = plain.find(({ zones }) => zones.includes('.')) ?? plain[0];
  const isEverywhere = !listener?.host || isWildcard(listener.host);
  return {
    corefile: { blocks: corefile.blocks, hash: corefile.hash, errors: [], warnings: [] },
    corefileName: `${corefile.path} as it is served`,
    directory: workingDirectoryOf(pid),
    address: listener && { host: isEverywhere ? '127.0.0.1' : listener.host, port: listener.port },
    readings: new Readings('this server', status.metrics),
    usesRelay: clusters.some(({ origin }) => origin === 'a relay') || status.node?.absence !== undefined,
    node: status.node,
  };
}

function reportStatus({ clusters, forwards }: Status, notes: FindingList): void {
  for (const { digest, primaryZone } of clusters) {
    if (!digest) continue;
    const held = `${counted(digest.services, 'Service')} and ${counted(digest.endpoints, 'ready endpoint')}`;
    notes.ok('data', `this server holds ${held} in ${primaryZone}, with the digest ${digest.value}`);
  }
  const looping = new Map(
    forwards.flatMap(({ upstreams }) => upstreams).map((each) => [each.address, each.loopAdvice]),
  );
  for (const [address, advice] of looping) {
    if (advice) notes.clue('loop', 'seen', `${address} loops: ${advice.cause}`, advice.remedy);
  }
}

import { createSocket, type Socket } from 'node:dgram';
import { NODATA, NOTFOUND, Resolver } from 'node:dns/promises';
import { isIPv6 } from 'node:net';
import { formatHostPort, type HostPort } from '../base/address.ts';
import { type Clock, waitAtMost } from '../base/clock.ts';
import { codeOf } from '../base/errors.ts';
import { Opcode, Rcode, RecordClass, RecordType } from '../wire/constants.ts';
import { encodeMessage } from '../wire/encode.ts';
import { ROOT } from '../wire/name.ts';

const TRIES = 3;
const PATIENCE = 1000;

/** A server refuses an unknown version of EDNS at once, whatever its rules and the state of its upstreams. */
const QUERY = encodeMessage({
  id: 1,
  flags: 0,
  opcode: Opcode.QUERY,
  rcode: Rcode.NOERROR,
  questions: [{ name: ROOT, type: RecordType.SOA, class: RecordClass.IN }],
  answer: [],
  authority: [],
  additional: [],
  edns: { version: 1, udpSize: 512, dnssecOk: false, options: [] },
});

/** Tells whether a DNS server replies at `target`. Never rejects. */
export async function ping({ host, port }: HostPort, clock: Clock, tries: number = TRIES): Promise<boolean> {
  const sockets: Socket[] = [];
  let replied = false;
  // Each try has a port of its own, and so may reach another server. A late reply to an earlier one counts.
  while (!replied && sockets.length < tries) {
    const socket = createSocket(isIPv6(host) ? 'udp6' : 'udp4');
    sockets.push(socket);
    const settled = new Promise<void>((resolve) => {
      socket.on('error', () => resolve()).on('connect', () => socket.send(QUERY));
      socket.on('message', () => {
        replied = true;
        resolve();
      });
    });
    socket.connect(port, host);
    await waitAtMost(clock, PATIENCE, settled);
  }
  for (const socket of sockets) socket.close();
  return replied;
}

/** Tells whether the server at `target` can resolve an outside name. */
export function resolvesRoot(target: HostPort): Promise<boolean> {
  const resolver = new Resolver({ timeout: PATIENCE, tries: 1 });
  resolver.setServers([formatHostPort(target)]);
  return resolver.resolveNs('.').then(
    () => true,
    (error) => codeOf(error) === NODATA || codeOf(error) === NOTFOUND,
  );
}

import { formatHostPort, type HostPort } from '../../base/address.ts';
import { codeOf, messageOf } from '../../base/errors.ts';
import { ExtendedError } from '../../wire/constants.ts';

/** Why an upstream gave no usable reply. */
export interface Fault {
  readonly extendedCode: number;
  /** For the client. It reads on from the upstream's address, and never tells our source port. */
  readonly reason: string;
  /** For `errors`, in the words of Go's network library, which the `consolidate` rules of a Corefile match. */
  readonly logged?: string;
}

/** A socket, as an error names it. One without a local address has yet to connect. */
export interface SocketEnds {
  readonly network: 'udp' | 'tcp';
  readonly local: HostPort | undefined;
  readonly remote: HostPort;
}

const NETWORK_REASONS: Readonly<Record<string, string>> = {
  EADDRNOTAVAIL: 'cannot assign requested address',
  ECONNREFUSED: 'connection refused',
  ECONNRESET: 'connection reset by peer',
  EHOSTUNREACH: 'no route to host',
  EMFILE: 'too many open files',
  ENETUNREACH: 'network is unreachable',
  EPERM: 'operation not permitted',
  EPIPE: 'broken pipe',
  ETIMEDOUT: 'connection timed out',
};

export const NO_HTTP2 = 'it does not offer HTTP/2';

export const CLOSED: Fault = {
  extendedCode: ExtendedError.NETWORK_ERROR,
  reason: 'closed the connection without a reply',
  logged: 'EOF',
};

export const HELD_BACK: Fault = {
  extendedCode: ExtendedError.OTHER,
  reason: 'not asked in time, because of max_rate',
};

export const LOOPING: Fault = {
  extendedCode: ExtendedError.OTHER,
  reason: 'forwarding loop, it sends this query back to us',
};

function operationOn({ network, local, remote }: SocketEnds): string {
  const peer = formatHostPort(remote);
  return local ? `read ${network} ${formatHostPort(local)}->${peer}` : `dial ${network} ${peer}`;
}

export function timeoutFault(ends: SocketEnds): Fault {
  const reason = 'i/o timeout';
  const logged = `${operationOn(ends)}: ${reason}`;
  return { extendedCode: ExtendedError.NO_REACHABLE_AUTHORITY, reason, logged };
}

export function isTimeout({ extendedCode }: Fault): boolean {
  return extendedCode === ExtendedError.NO_REACHABLE_AUTHORITY;
}

export function networkFault(error: unknown, ends: SocketEnds): Fault {
  const reason = NETWORK_REASONS[codeOf(error) ?? ''] ?? messageOf(error).trim();
  const logged = `${operationOn(ends)}: ${ends.local ? 'read' : 'connect'}: ${reason}`;
  return { extendedCode: ExtendedError.NETWORK_ERROR, reason, logged };
}

export function handshakeFault(error: unknown, badCertificate: boolean): Fault {
  const cause = messageOf(error).trim();
  return {
    extendedCode: ExtendedError.NETWORK_ERROR,
    reason: `TLS handshake failed: ${cause}`,
    logged: badCertificate ? `tls: failed to verify certificate: x509: ${cause}` : `tls: ${cause}`,
  };
}

/** For the log. */
export function describeHandshakeFailure(
  address: string,
  { tlsName }: { readonly tlsName: string | undefined },
  { reason }: Fault,
): string {
  if (reason.endsWith(NO_HTTP2))
    return `upstream ${address}: ${reason}; check its port, or write it as tls://`;
  return (
    `upstream ${address}: ${reason}; it gets no queries until it shows a certificate for ` +
    `${tlsName}, so check tls_servername and the authority given with tls`
  );
}

export function invalidReply(reason: string): Fault {
  return { extendedCode: ExtendedError.INVALID_DATA, reason };
}

import { once } from 'node:events';
import { isIP, type Server } from 'node:net';
import { codeOf } from '../base/errors.ts';
import type { Libc } from '../platform/libc.ts';
import { bindSocket, SocketOption, type SocketSetting } from '../platform/native-socket.ts';
import { type Binding, isWildcard } from './channel.ts';

const BACKLOG = 1024;

function bindEverywhere(libc: Libc, binding: Binding, reuse: SocketSetting): number {
  try {
    return bindSocket(libc, 'tcp', { ...binding, host: '::' }, [reuse, [SocketOption.IPV6_ONLY, 0]]);
  } catch (error) {
    if (codeOf(error) !== 'EAFNOSUPPORT') throw error;
    return bindSocket(libc, 'tcp', { ...binding, host: '0.0.0.0' }, [reuse]);
  }
}

/**
 * Makes a TCP or HTTP server listen. Only with `libc` can the port be shared, since Node 20 has no
 * SO_REUSEPORT, and only then is the socket's descriptor returned.
 */
export async function listenStream(
  libc: Libc | undefined,
  server: Server,
  binding: Binding,
): Promise<number | undefined> {
  const { host, port } = binding;
  const everywhere = host === '' || isWildcard(host);
  let fd: number | undefined;
  if (libc && (everywhere || isIP(host))) {
    const reuse: SocketSetting = [SocketOption.REUSE_ADDRESS, 1];
    fd = everywhere ? bindEverywhere(libc, binding, reuse) : bindSocket(libc, 'tcp', binding, [reuse]);
    server.listen({ fd }, BACKLOG);
  } else {
    server.listen({ port, backlog: BACKLOG, ...(everywhere ? {} : { host }) });
  }
  await once(server, 'listening');
  return fd;
}

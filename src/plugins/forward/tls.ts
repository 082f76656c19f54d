import { createHash } from 'node:crypto';
import type { OnReadOpts, Socket } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { messageOf } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';
import { Trust } from '../../net/trust.ts';
import type { ConnectTls, Target } from '../../upstream/settings.ts';

const MAX_PEM_SIZE = 4 << 20;

export interface TlsClient {
  readonly connect: ConnectTls;
  /** Differs when a file does, so that a reload takes up a new certificate. */
  readonly fingerprint: string;
}

/** `paths` are those of `tls [CERT KEY] [CA]`. Without an authority, the system's apply. */
export async function loadTlsClient(line: Directive, paths: readonly string[]): Promise<TlsClient> {
  const tls = await import('node:tls');
  let texts: string[];
  let trust: Trust;
  try {
    texts = paths.map((path) => readTextFile(path, MAX_PEM_SIZE));
    const [cert, key] = texts.length >= 2 ? texts : [];
    const ca = texts.length % 2 === 1 ? texts.at(-1) : undefined;
    if (texts.includes('')) throw new Error('a file is empty');
    trust = new Trust({ cert, key, ca });
  } catch (error) {
    throw new CorefileError(
      line,
      `cannot use ${paths.join(', ')}: ${messageOf(error)}`,
      'give PEM files as "tls CA", "tls CERT KEY" or "tls CERT KEY CA"',
    );
  }
  // Resuming a session spares both sides the certificates, of which a burst of new connections has many.
  const sessions = new Map<string, Buffer>();
  return {
    fingerprint: createHash('sha256').update(JSON.stringify(texts)).digest('hex'),
    connect(
      { host, port, tlsName = host, httpPath }: Target,
      localAddress: string | undefined,
      onread?: OnReadOpts,
    ): Socket {
      const server = `${host} ${port} ${tlsName}`;
      const attempt = trust.attempt(tlsName, server);
      const options: ConnectionOptions & {
        localAddress: string | undefined;
        onread: OnReadOpts | undefined;
      } = {
        host,
        port,
        localAddress,
        onread,
        rejectUnauthorized: true,
        ALPNProtocols: httpPath === undefined ? undefined : ['h2'],
        session: sessions.get(server),
        ...attempt.options,
      };
      return tls
        .connect(options)
        .on('session', (session) => sessions.set(server, session))
        .once('error', (error) => {
          sessions.delete(server);
          attempt.failed(error);
        });
    },
  };
}

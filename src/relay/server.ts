import { once, setMaxListeners } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { createSecureContext } from 'node:tls';
import { formatHostPort, type HostPort } from '../base/address.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { openApiClient } from '../cluster/api/api-client.ts';
import { readPem } from '../cluster/api/credentials.ts';
import type { ApiSettings } from '../cluster/api/settings.ts';
import type { SourceProvider } from '../cluster/feed.ts';
import { Authenticator } from './authenticator.ts';
import { localProvider } from './local-source.ts';
import { Relay } from './relay.ts';
import { relayRoutes } from './routes.ts';
import { Strangers } from './strangers.ts';
import { taintRemover } from './taint.ts';

/** A feed, a feed of pods and a connection for reads from each of 5,000 nodes, and room to spare. */
const MAX_CONNECTIONS = 20_000;
const HANDSHAKE_LIMIT = 10_000;
/** Longer than a node keeps an idle connection, so that it is the node that closes it. */
const IDLE_LIMIT = 75_000;
const CERTIFICATE_CHECK_INTERVAL = 30_000;

export interface RelaySettings {
  readonly listen: HostPort;
  readonly certFile: string;
  readonly keyFile: string;
  /** Service accounts, as `NAMESPACE/NAME`. */
  readonly allowed: readonly string[];
  /** The key of the start-up taint. Without one, no node is ever written to. */
  readonly taint?: string | undefined;
  readonly api: ApiSettings;
}

export interface RelayServer {
  readonly port: number;
  /** For a DNS server in the same process, which then shares the watches. */
  readonly provider: SourceProvider;
  isReady(): boolean;
  close(): void;
}

function readKeyPair({ certFile, keyFile }: RelaySettings): { cert: string; key: string } {
  const pair = { cert: readPem(certFile), key: readPem(keyFile) };
  try {
    createSecureContext(pair);
  } catch (error) {
    throw new Error(`${certFile} and ${keyFile} are not a certificate and its key: ${messageOf(error)}`);
  }
  return pair;
}

/** @throws Error if a file cannot be used or the address cannot be bound. */
export async function startRelay(settings: RelaySettings, runtime: Runtime): Promise<RelayServer> {
  const { listen, allowed, taint } = settings;
  const server = createServer({
    ...readKeyPair(settings),
    handshakeTimeout: HANDSHAKE_LIMIT,
    headersTimeout: HANDSHAKE_LIMIT,
    requestTimeout: HANDSHAKE_LIMIT,
    connectionsCheckingInterval: HANDSHAKE_LIMIT,
    keepAliveTimeout: IDLE_LIMIT,
  });
  server.maxConnections = MAX_CONNECTIONS;
  const client = await openApiClient(settings.api, runtime);
  try {
    await once(
      server.listen({ host: listen.host || undefined, port: listen.port, backlog: 4096 }),
      'listening',
    );
  } catch (error) {
    throw new Error(`cannot listen on ${formatHostPort(listen)}: ${messageOf(error)}`);
  }

  const closing = new AbortController();
  const { signal } = closing;
  setMaxListeners(0, signal);
  const relay = new Relay(client, runtime, signal);
  const authenticator = new Authenticator(client, allowed, runtime, signal);
  const removeTaint = taint ? taintRemover(client, taint, runtime, signal) : undefined;
  const strangers = new Strangers();
  const [beginHandshake] = server.listeners('connection') as [(socket: Socket) => void];
  server.removeAllListeners('connection').on('connection', (socket: Socket) => {
    // Every node knocks at once after a restart. Their handshakes and tokens would starve the lists that they wait for.
    if (!relay.isReady) socket.destroy();
    else {
      beginHandshake.call(server, socket);
      strangers.arrived(socket);
    }
  });
  server.on('request', relayRoutes({ relay, authenticator, strangers, removeTaint, runtime }));
  server.on('error', (error) => runtime.log.warning(`relay: ${error.message}`));
  const rotation = runtime.clock.every(CERTIFICATE_CHECK_INTERVAL, () => {
    try {
      server.setSecureContext(readKeyPair(settings));
    } catch (error) {
      runtime.log.warning(`relay: keeping the old certificate: ${messageOf(error)}`);
    }
  });

  return {
    port: (server.address() as AddressInfo).port,
    provider: localProvider(relay, client),
    isReady: () => relay.isReady,
    close(): void {
      rotation.cancel();
      closing.abort();
      server.close().closeAllConnections();
      client.close();
    },
  };
}

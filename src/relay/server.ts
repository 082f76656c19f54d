import { once, setMaxListeners } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { createSecureContext } from 'node:tls';
import { formatHostPort, type HostPort } from '../base/address.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { FINDINGS, FLEET, type FleetFindings, type Inquiry, inquire } from '../chain/findings.ts';
import { loadAccess } from '../cluster/api/access.ts';
import { openApiClient } from '../cluster/api/api-client.ts';
import type { ApiSettings } from '../cluster/api/settings.ts';
import { CLUSTER_SOURCE } from '../cluster/feed.ts';
import { findLocalAddresses } from '../cluster/names/local-addresses.ts';
import { WORKLOADS } from '../cluster/workloads.ts';
import type { Corefile } from '../corefile/corefile.ts';
import { readPem } from '../net/credentials.ts';
import { descriptorLimit } from '../platform/descriptor-limit.ts';
import type { Configuration } from '../server/configuration.ts';
import type { Router } from '../server/router.ts';
import { Server } from '../server/server.ts';
import { Authenticator } from './authenticator.ts';
import { askFleet, type FleetRelay } from './fleet.ts';
import { Inquiries, type StepResult } from './inquiries.ts';
import { localProvider } from './local-source.ts';
import { centralListener, makeOffer, namesSeveralClusters } from './make-offer.ts';
import { noticesOf, type Offer } from './offer.ts';
import { OfferSender } from './offer-feed.ts';
import { callPeer, findPeers, isPeer, type KeyPair } from './peers.ts';
import { podFinder } from './pod-finder.ts';
import { Relays } from './relays.ts';
import { relayRoutes } from './routes.ts';
import { taintRemover } from './taint.ts';
import { UnauthenticatedConnections } from './unauthenticated.ts';

/** A feed, a feed of pods and a connection for reads from each of 5,000 nodes, and room to spare. */
const MAX_CONNECTIONS = 20_000;
const HANDSHAKE_LIMIT = 10_000;
/** Longer than a node keeps an idle connection, so that it is the node that closes it. */
const IDLE_LIMIT = 75_000;
const DATA_CHANGE_DELAY = 100;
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
  /** If so, no node is served before `serveDns` has begun. */
  readonly hasCorefile: boolean;
}

export interface RelayServer {
  readonly port: number;
  /** Serves the Corefile on the relay's own watches, and hands the nodes each version that runs. */
  serveDns(readCorefile: () => Corefile): Promise<Server>;
  isReady(): boolean;
  close(): void;
}

function readKeyPair({ certFile, keyFile }: RelaySettings): KeyPair {
  const pair = { cert: readPem(certFile), key: readPem(keyFile) };
  try {
    createSecureContext(pair);
  } catch (error) {
    throw new Error(`${certFile} and ${keyFile} are not a certificate and its key: ${messageOf(error)}`);
  }
  return pair;
}

/** Reads the files that a start would. A pod's own credentials are left out, since only a pod has them. @throws Error */
export async function checkRelay(settings: RelaySettings): Promise<void> {
  readKeyPair(settings);
  if (settings.api.kubeconfig) await loadAccess(settings.api);
}

/** @throws Error if a file cannot be used or the address cannot be bound. */
export async function startRelay(settings: RelaySettings, runtime: Runtime): Promise<RelayServer> {
  const { listen, allowed, taint } = settings;
  let keyPair = readKeyPair(settings);
  const server = createServer({
    ...keyPair,
    handshakeTimeout: HANDSHAKE_LIMIT,
    headersTimeout: HANDSHAKE_LIMIT,
    requestTimeout: HANDSHAKE_LIMIT,
    connectionsCheckingInterval: HANDSHAKE_LIMIT,
    keepAliveTimeout: IDLE_LIMIT,
  });
  // The other descriptors are for probes, the API server and DNS.
  server.maxConnections = Math.min(MAX_CONNECTIONS, Math.floor(descriptorLimit() * 0.75));
  const client = await openApiClient(settings.api, runtime);
  const closing = new AbortController();
  const { signal } = closing;
  setMaxListeners(0, signal);
  const authenticator = new Authenticator(client, allowed, runtime, signal);
  await authenticator.restore();
  try {
    await once(
      server.listen({ host: listen.host || undefined, port: listen.port, backlog: 4096 }),
      'listening',
    );
  } catch (error) {
    throw new Error(`cannot listen on ${formatHostPort(listen)}: ${messageOf(error)}`);
  }

  const relays = new Relays(client, runtime, signal);
  const offers = new OfferSender();
  const isReady = (): boolean => relays.plain.isReady && offers.hasOffer;
  let router: Router | undefined;
  let served: Configuration | undefined;
  const inquiries = new Inquiries({
    clock: runtime.clock,
    announce: () => relays.plain.announce(),
    inquire: (inquiry) => inquire(served?.provided(FINDINGS) ?? [], inquiry),
  });
  const removeTaint = taint ? taintRemover(client, taint, runtime, signal) : undefined;
  const findPods = podFinder(client, runtime, signal);
  const unauthenticated = new UnauthenticatedConnections();
  const [beginHandshake] = server.listeners('connection') as [(socket: Socket) => void];
  server.removeAllListeners('connection').on('connection', (socket: Socket) => {
    // Every node knocks at once after a restart. Their handshakes and tokens would starve the lists that they wait for.
    if (!isReady()) socket.destroy();
    else {
      beginHandshake.call(server, socket);
      unauthenticated.arrived(socket);
    }
  });
  server.on(
    'request',
    relayRoutes({
      relays,
      offers,
      inquiries,
      isPeer: (authorization) => isPeer(authorization, keyPair),
      router: () => router,
      authenticator,
      unauthenticated,
      removeTaint,
      findPods,
      runtime,
    }),
  );
  server.on('error', (error) => runtime.log.warning(`relay: ${error.message}`));
  const rotation = runtime.clock.every(CERTIFICATE_CHECK_INTERVAL, () => {
    try {
      keyPair = readKeyPair(settings);
      server.setSecureContext(keyPair);
    } catch (error) {
      runtime.log.warning(`relay: keeping the old certificate: ${messageOf(error)}`);
    }
  });

  function publish(offer: Offer): void {
    if (!offers.publish(offer)) return;
    relays.plain.announce();
    for (const notice of noticesOf(offer)) runtime.log.info(`relay: ${notice}`);
  }
  if (!settings.hasCorefile) publish({ absent: 'the relay has no Corefile' });

  const { port } = server.address() as AddressInfo;
  function inquireOfFleet(inquiry: Inquiry): Promise<FleetFindings> {
    // Without the directive here, no node has it either.
    inquire(served?.provided(FINDINGS) ?? [], inquiry);
    const own = findLocalAddresses(listen.host ? [listen.host] : []);
    const peers = findPeers(relays.plain.slices(), own, port).map(
      (peer): FleetRelay => ({
        name: `the relay at ${formatHostPort(peer)}`,
        perform: async (step) => (await callPeer(peer, keyPair, step)) as unknown as StepResult,
      }),
    );
    const self: FleetRelay = { name: 'this relay', perform: (step) => inquiries.perform(step) };
    const nodes = served?.provided(WORKLOADS)[0]?.nodes() ?? new Set();
    return askFleet(inquiry, [self, ...peers], nodes, runtime.clock);
  }

  return {
    port,
    serveDns(readCorefile): Promise<Server> {
      let isSeveral = false;
      let isDue = false;
      const provider = localProvider(relays, () => isSeveral);
      return Server.start({
        readCorefile(lastGood): Corefile {
          const corefile = lastGood ?? readCorefile();
          isSeveral = namesSeveralClusters(corefile.blocks);
          return corefile;
        },
        runtime,
        provisions: [
          [CLUSTER_SOURCE, provider],
          [FLEET, inquireOfFleet],
        ],
        onSwitch(configuration): void {
          const listener = centralListener(configuration.plan);
          served = configuration;
          router = listener && configuration.routers.get(listener);
          publish(makeOffer(configuration.plan));
        },
        onDataChange(): void {
          if (isDue) return;
          isDue = true;
          // A directory of zones changes many files in a row.
          runtime.clock.after(DATA_CHANGE_DELAY, () => {
            isDue = false;
            if (served) publish(makeOffer(served.plan));
          });
        },
      });
    },
    isReady,
    close(): void {
      rotation.cancel();
      closing.abort();
      server.close().closeAllConnections();
      client.close();
    },
  };
}

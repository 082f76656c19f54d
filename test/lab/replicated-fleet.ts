import { join } from 'node:path';
import { Child, type Outcome } from './child.ts';
import type { Cluster } from './cluster.ts';
import { TRUENAME } from './dns-server.ts';
import { type Fleet, RELAY_PORT } from './fleet.ts';
import { endpoint, service, slice } from './objects.ts';
import { RELAY_ADDRESS, type RelayProcess, SECOND_RELAY_ADDRESS } from './relay.ts';
import { scratchDirectory } from './resources.ts';

export interface Replicas {
  readonly relays: readonly RelayProcess[];
  /** Runs a command against the first relay, as `kubectl exec` would. */
  run(...args: string[]): Promise<Outcome>;
}

/** Two relays behind one Service, as the chart makes them. */
export async function startReplicas(cluster: Cluster, fleet: Fleet): Promise<Replicas> {
  const namespace = await cluster.newNamespace('relays');
  const addresses = [RELAY_ADDRESS, SECOND_RELAY_ADDRESS];
  const ports = [{ name: 'relay', port: RELAY_PORT, protocol: 'TCP' }];
  await cluster.api.createAll(
    service(namespace, 'relay', { ports }),
    slice(
      namespace,
      'relay',
      addresses.map((address) => endpoint(address)),
      { ports },
    ),
  );
  const directory = scratchDirectory();
  const relays = await Promise.all(
    addresses.map((address) => fleet.startRelay({ address, admin: join(directory, address) })),
  );
  return {
    relays,
    run: (...args) => new Child([...TRUENAME, ...args, '--admin', join(directory, RELAY_ADDRESS)]).exited,
  };
}

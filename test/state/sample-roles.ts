import type { Child, ChildOptions } from '../lab/child.ts';
import { TRUENAME } from '../lab/dns-server.ts';
import { type Answerer, answererAt, CENTRAL_ADDRESS, LOCAL_ADDRESS, RELAY_PORT } from '../lab/fleet.ts';
import type { NetworkNamespace } from '../lab/namespace.ts';
import { RELAY_ADDRESS } from '../lab/relay.ts';

const SERVER_ADDRESS = '10.96.0.10';
export const SAMPLE_ADDRESSES: readonly string[] = [SERVER_ADDRESS, RELAY_ADDRESS, LOCAL_ADDRESS];

/** Each role's address and command line when the sample was saved. The names of its files depend on them. */
const ROLES = {
  server: [SERVER_ADDRESS, '-conf Corefile'],
  relay: [
    RELAY_ADDRESS,
    `relay -conf Corefile --listen=${RELAY_ADDRESS}:${RELAY_PORT} --tls-cert=tls.crt --tls-key=tls.key --allow=kube-system/node`,
  ],
  node: [
    LOCAL_ADDRESS,
    `node -localip=${LOCAL_ADDRESS} -setupinterface=false -setupiptables=false -basecorefile=Corefile.base -conf=Corefile.node -kubednscm=none --relay=https://${RELAY_ADDRESS}:${RELAY_PORT} --relay-ca=relay-ca.crt --relay-token=token`,
  ],
} as const;

export type Role = keyof typeof ROLES;

/** Data files are saved by their whole paths, so the directory is always seen at this one. */
const WORKING_DIRECTORY = '/mnt';

export async function workIn(namespace: NetworkNamespace, directory: string): Promise<void> {
  await namespace.run(['mount', '--bind', directory, WORKING_DIRECTORY]);
}

/** Its state lies in `ROLE/`, under the directory of `workIn`. */
export function startRole(namespace: NetworkNamespace, role: Role, env: ChildOptions['env'] = {}): Answerer {
  const [address, words] = ROLES[role];
  const process: Child = namespace.spawn(
    [...TRUENAME, ...words.split(' '), '-admin=off', `--state-dir=${role}`],
    {
      cwd: WORKING_DIRECTORY,
      env: { BIND: address, TRUENAME_POD_UID: 'sample', KUBE_DNS_SERVICE_HOST: CENTRAL_ADDRESS, ...env },
    },
  );
  return answererAt(process, namespace, address);
}

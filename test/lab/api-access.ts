import { join } from 'node:path';
import { scratchDirectory } from './resources.ts';

/** One account's way to an API server, or to a proxy in front of it, on this machine's loopback. */
export interface ApiAccess {
  readonly port: number;
  /** The PEM text of the authority that signed the server's certificate. */
  readonly ca: string;
  readonly token: string;
}

export const urlOf = ({ port }: Pick<ApiAccess, 'port'>): string => `https://127.0.0.1:${port}`;

/** Returns the file's path. */
export function writeKubeconfig(access: ApiAccess): string {
  const kubeconfig = `apiVersion: v1
kind: Config
current-context: lab
contexts:
- name: lab
  context: {cluster: lab, user: lab}
clusters:
- name: lab
  cluster:
    server: ${urlOf(access)}
    certificate-authority-data: ${Buffer.from(access.ca).toString('base64')}
users:
- name: lab
  user:
    token: ${access.token}
`;
  return join(scratchDirectory({ kubeconfig }), 'kubeconfig');
}

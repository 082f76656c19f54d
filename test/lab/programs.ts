import { spawnSync } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

/** Where `.ci/run` installs the control plane and the peers. */
const INSTALLED_TOOLS = join(homedir(), '.cache/truename-lab/tools/bin');

/** A program's name, or `namespaces` for the right to make network and mount namespaces. */
export type Need = string;

export const CONTROL_PLANE: readonly Need[] = [
  'etcd',
  'etcdctl',
  'kube-apiserver',
  'kube-controller-manager',
  'openssl',
];
export const NAMESPACES: readonly Need[] = ['namespaces', 'nsenter', 'ip'];

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export function findProgram(name: string): string | undefined {
  if (name.includes('/')) return isExecutable(name) ? name : undefined;
  const { KUBEBUILDER_ASSETS = '', PATH = '' } = process.env;
  return [KUBEBUILDER_ASSETS, ...PATH.split(delimiter), '/usr/sbin', '/sbin', INSTALLED_TOOLS]
    .filter((directory) => directory !== '')
    .map((directory) => join(directory, name))
    .find(isExecutable);
}

/** @throws if the program is not installed. */
export function programPath(name: string): string {
  const path = findProgram(name);
  if (path === undefined) throw new Error(`${name} is not on PATH or in KUBEBUILDER_ASSETS`);
  return path;
}

export function missingOf(needs: readonly Need[]): Need[] {
  return needs.filter((need) =>
    need === 'namespaces'
      ? spawnSync('unshare', ['--net', '--mount', 'true']).status !== 0
      : findProgram(need) === undefined,
  );
}

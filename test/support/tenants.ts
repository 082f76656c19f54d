import type { Findings, Inquiry } from '../../src/chain/findings.ts';
import { FINDINGS, inquire } from '../../src/chain/findings.ts';
import { hashText } from '../../src/cluster/objects.ts';
import { type Pod, type PodOptions, pod } from '../lab/objects.ts';
import type { TestServer } from './test-server.ts';

/** A pod as the controller of this kind would make it. `owner` is the workload's name. */
export function podOf(
  kind: string,
  namespace: string,
  owner: string,
  address: string,
  options: PodOptions = {},
): Pod {
  const [ownerKind, ownerName] = {
    Deployment: ['ReplicaSet', `${owner}-5d8f7c9b6`],
    CronJob: ['Job', `${owner}-29976480`],
  }[kind] ?? [kind, owner];
  const labels = { ...options.labels, ...(kind === 'Deployment' && { 'pod-template-hash': '5d8f7c9b6' }) };
  const made = pod(namespace, `${ownerName}-${(hashText(address) % 36 ** 5).toString(36)}`, [address], {
    ...options,
    labels,
  });
  const reference = {
    apiVersion: 'apps/v1',
    kind: ownerKind as string,
    name: ownerName as string,
    uid: 'u',
    controller: true,
  };
  return { ...made, metadata: { ...made.metadata, ownerReferences: [reference] } };
}

export function findingsOf({ server }: TestServer, inquiry: Partial<Inquiry> = {}): Findings {
  return inquire(server.provided(FINDINGS), { topic: 'history', ...inquiry });
}

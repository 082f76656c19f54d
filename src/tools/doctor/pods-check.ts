import type { Pod } from 'kubernetes-types/core/v1.d.ts';
import { messageOf } from '../../base/errors.ts';
import type { ApiReader } from '../common/api-reader.ts';
import { counted, someOf } from '../common/words.ts';
import type { FindingList } from './findings.ts';

const DNS_PODS = {
  namespace: 'kube-system',
  labelSelector: 'k8s-app in (kube-dns,node-local-dns)',
  pages: 4,
};
/** From here on, the watches of a server per node are a load that shows. */
const MANY_WATCHERS = 50;

/** What Kubernetes knows of the DNS pods: deaths for memory, and a watching server on every node. */
export async function checkPods(api: ApiReader, notes: FindingList): Promise<void> {
  const killed: string[] = [];
  let watchers = 0;
  try {
    await api.listWhole('pods', DNS_PODS, (item) => {
      const { metadata, spec, status } = Object(item) as Pod;
      const ends = status?.containerStatuses?.flatMap(({ state, lastState }) => [state, lastState]) ?? [];
      if (ends.some((end) => end?.terminated?.reason === 'OOMKilled')) killed.push(`${metadata?.name}`);
      const isPerNode = metadata?.ownerReferences?.some(({ kind }) => kind === 'DaemonSet');
      const isCoredns = spec?.containers.some(({ image }) => image?.includes('coredns'));
      if (isPerNode && isCoredns && metadata?.labels?.['k8s-app'] === 'kube-dns') watchers++;
    });
  } catch (error) {
    notes.clue(
      'flood',
      'note',
      `could not list the DNS pods, to see how they last ended: ${messageOf(error)}`,
    );
  }
  if (killed.length > 0) {
    notes.clue(
      'flood',
      'seen',
      `${counted(killed.length, 'DNS pod')} last ended as OOMKilled: ${someOf(killed)}`,
    );
  }
  if (watchers > 0) {
    notes.clue(
      'flood',
      watchers >= MANY_WATCHERS ? 'seen' : 'possible',
      `CoreDNS runs as a DaemonSet, so ${counted(watchers, 'server')} each watch every Service and EndpointSlice`,
      'run "truename node" on the nodes, fed by "truename relay", which watches once for all',
    );
  }
}

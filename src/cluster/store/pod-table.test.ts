import { expect, test } from 'vitest';
import { slimmed } from '../../../test/support/fed-cluster.ts';
import { podOf } from '../../../test/support/tenants.ts';
import { seededRandom, testRuntime } from '../../../test/support/test-runtime.ts';
import { idOf, type Pod } from '../objects.ts';
import { ClusterStore } from './store.ts';

const sorted = (pods: Iterable<Pod>) => [...pods].sort((one, other) => (idOf(one) < idOf(other) ? -1 : 1));

test('holds what a Map would, through changes and relists', async () => {
  const random = seededRandom(1);
  const store = new ClusterStore(['pods'], testRuntime());
  const held = new Map<string, Pod>();
  function draw(): Pod {
    const index = random.below(400);
    const owner = 'w'.repeat(1 + (index % 200));
    const made = podOf(
      'StatefulSet',
      `ns-${index % 7}`,
      owner,
      `10.0.${random.below(2)}.${random.below(256)}`,
    );
    const podIPs = random.below(2) ? [{ ip: `fd00::${random.below(50)}` }] : [];
    return slimmed('pods', {
      ...made,
      metadata: { ...made.metadata, name: index % 3 ? `${owner}-${index}` : `other-${index}` },
      status: { ...made.status, podIPs, hostIP: `192.168.0.${random.below(5)}` },
    } as typeof made);
  }

  for (let round = 0; round < 8; round++) {
    const snapshot = store.beginSnapshot('pods');
    for (const [id, pod] of held) {
      if (random.below(4) === 0) held.delete(id);
      else snapshot.add(pod);
    }
    await snapshot.commit();
    for (let step = 0; step < 500; step++) {
      const pod = draw();
      if (random.below(3) === 0) {
        store.remove('pods', pod);
        held.delete(idOf(pod));
      } else {
        store.upsert('pods', pod);
        held.set(idOf(pod), pod);
      }
    }
    const all = sorted(held.values());
    expect([store.pods.size, sorted(store.pods.values())]).toEqual([all.length, all]);
    for (const address of Array.from({ length: 100 }, draw).flatMap(({ addresses }) => addresses))
      expect(sorted(store.pods.at(address))).toEqual(
        all.filter(({ addresses }) => addresses.includes(address)),
      );
  }
});

import type { LabelProvider } from '../../chain/capabilities.ts';
import type { Classifier } from '../../chain/client-class.ts';
import { partsOf } from '../../cluster/names/name-parts.ts';
import type { Pod } from '../../cluster/objects.ts';
import type { ClusterView } from '../../cluster/view.ts';
import { closestZone } from '../../wire/name.ts';
import type { RecordOptions } from './options.ts';

/** Undefined if the name has no form that the zone knows. */
function labelsOfPrefix(
  prefix: string,
  isMulticluster: boolean,
  isZonal: boolean,
): Record<string, string> | undefined {
  const [first = '', second, ...rest] = prefix.split('.');
  const none = {
    endpoint: '',
    'port-name': '',
    protocol: '',
    ...(isMulticluster && { cluster: '' }),
    ...(isZonal && { zone: '' }),
  };
  if (rest.length > 0) {
    const [, zone] = /^(.+)\.(?:pin|prefer)\._zone$/.exec(prefix) ?? [];
    return zone && isZonal && !isMulticluster ? { ...none, zone } : undefined;
  }
  if (second === undefined) return { ...none, endpoint: first };
  if (isMulticluster && !prefix.includes('_')) return { ...none, endpoint: first, cluster: second };
  return { ...none, 'port-name': first.replace(/^_/, ''), protocol: second.replace(/^_/, '') };
}

/** The `metadata` labels. The client is looked at only if one of its labels is read. */
export function labelProvider(
  view: ClusterView,
  { multiclusterZones, zonal }: RecordOptions,
  clientLabels: readonly string[],
): LabelProvider {
  const ofPod =
    (read: (pod: Pod) => string | undefined): Classifier<string | undefined> =>
    ({ address }, reader) => {
      const pod = view.podAt(address, reader);
      return pod && read(pod);
    };
  const classifiers = new Map([
    ['kubernetes/client-namespace', ofPod(({ namespace }) => namespace)],
    ['kubernetes/client-pod-name', ofPod(({ name }) => name)],
  ]);
  for (const key of clientLabels) {
    classifiers.set(
      `kubernetes/client-label/${key}`,
      ofPod(({ labels }) => new Map(Object.entries(labels ?? {})).get(key)),
    );
  }

  return (query, trail) => {
    if (view.watchesPods) {
      for (const [label, classifier] of classifiers) trail.setLabel(label, () => trail.classify(classifier));
    }

    const zone = closestZone(query.name, view.zones);
    if (zone === undefined) return;
    const { kind, namespace, object, prefix } = partsOf(query.name, zone);
    const left = labelsOfPrefix(prefix, closestZone(zone, multiclusterZones) !== undefined, zonal);
    if (!left || !['', 'svc', 'pod'].includes(kind)) {
      trail.setLabel('kubernetes/parse-error', () => 'invalid query name');
      return;
    }
    for (const [label, value] of Object.entries({
      ...left,
      kind: namespace && kind,
      namespace,
      service: object,
    })) {
      trail.setLabel(`kubernetes/${label}`, () => value);
    }
  };
}

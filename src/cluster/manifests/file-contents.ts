import { type Fields, NO_FIELDS } from '../../base/json-fields.ts';
import type { Wanted } from '../feed.ts';
import { descriptorOf, isOptional, type Kind, kindOfManifest, Skipped, slim } from '../kinds.ts';
import { parseLabelSelector } from '../label-selector.ts';
import { type ClusterObject, idOf, type Pod } from '../objects.ts';
import type { Manifest } from './documents.ts';

export interface FileObject {
  readonly kind: Kind;
  readonly object: ClusterObject;
  /** Whether the selectors let it through. */
  readonly selected: boolean;
}

/** By kind and id. */
export type FileContents = Map<string, FileObject>;

export function keyOf(kind: Kind, name: Parameters<typeof idOf>[0]): string {
  return `${kind}/${idOf(name)}`;
}

export function selects(wanted: Wanted, kind: Kind, object: ClusterObject, labels: Fields): boolean {
  if (kind === 'namespaces') {
    const all = { ...labels, 'kubernetes.io/metadata.name': object.name };
    return parseLabelSelector(wanted.namespaceSelector)?.(all) ?? false;
  }
  if (kind === 'pods' && wanted.podsOnNode && (object as Pod).node !== wanted.podsOnNode) return false;
  return parseLabelSelector(wanted.labelSelector)?.(labels) ?? false;
}

function slimManifest(kind: Kind, { object }: Manifest, wanted: Wanted): ClusterObject | Skipped {
  const slimmed = slim(kind, object, wanted);
  if (slimmed instanceof Skipped) return slimmed;
  const omission = descriptorOf(kind).omissionIn?.(slimmed);
  return omission ? new Skipped(`${slimmed.namespace}/${slimmed.name}: ${omission}`, slimmed) : slimmed;
}

/** Any core object shows that its namespace exists. Each optional kind has a source of its own. */
function concerns({ kinds }: Wanted, kind: Kind): boolean {
  return kinds.includes(kind) || (!isOptional(kind) && kinds.includes('namespaces'));
}

/** An object that an edit has spoilt keeps its `previous` form. */
export function contentsOf(
  manifests: readonly Manifest[],
  wanted: Wanted,
  previous: FileContents,
  onSkipped: (kind: Kind, reason: string) => void,
): FileContents {
  const contents: FileContents = new Map();
  for (const manifest of manifests) {
    const kind = kindOfManifest(manifest.type);
    if (!kind || !concerns(wanted, kind)) continue;
    const object = slimManifest(kind, manifest, wanted);
    if (object instanceof Skipped) {
      const kept = object.name && previous.get(keyOf(kind, object.name));
      if (kept) contents.set(keyOf(kind, kept.object), kept);
      onSkipped(kind, `${object.reason}${kept ? '; its last good form is kept' : ''}`);
    } else {
      const selected = selects(wanted, kind, object, Object(manifest.object.metadata.labels ?? NO_FIELDS));
      contents.set(keyOf(kind, object), { kind, object, selected });
    }
  }
  return contents;
}

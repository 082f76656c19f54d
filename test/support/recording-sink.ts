import type { Sink, Snapshot } from '../../src/cluster/feed.ts';
import type { Kind, ObjectsByKind } from '../../src/cluster/kinds.ts';
import type { ClusterObject, ObjectName } from '../../src/cluster/objects.ts';

const keyOf = ({ namespace, name }: ObjectName): string => `${namespace}/${name}`;

/** The plainest possible store, which shows exactly what a source delivered. */
export class RecordingSink implements Sink {
  readonly commits: Kind[] = [];
  readonly skips: string[] = [];
  readonly ages = new Map<Kind, number>();
  /** Called after each change and each commit. */
  onChange: (kind: Kind) => void = () => {};
  readonly #objects = new Map<Kind, Map<string, ClusterObject>>();

  /** In the order of their names. */
  all<K extends Kind>(kind: K, namespace?: string): ObjectsByKind[K][] {
    const objects = [...(this.#objects.get(kind)?.values() ?? [])] as ObjectsByKind[K][];
    return objects
      .filter((object) => namespace === undefined || object.namespace === namespace)
      .sort((left, right) => keyOf(left).localeCompare(keyOf(right)));
  }

  names(kind: Kind, namespace?: string): string[] {
    return this.all(kind, namespace).map(({ name }) => name);
  }

  beginSnapshot(kind: Kind): Snapshot<ClusterObject> {
    const objects = new Map<string, ClusterObject>();
    return {
      add: (object) => void objects.set(keyOf(object), object),
      commit: async () => {
        this.#objects.set(kind, objects);
        this.commits.push(kind);
        this.onChange(kind);
      },
      abandon: () => {},
    };
  }

  upsert(kind: Kind, object: ClusterObject): void {
    this.#objects.get(kind)?.set(keyOf(object), object);
    this.onChange(kind);
  }

  remove(kind: Kind, name: ObjectName): void {
    this.#objects.get(kind)?.delete(keyOf(name));
    this.onChange(kind);
  }

  heard(kind: Kind, age = 0): void {
    this.ages.set(kind, age);
  }

  skipped(_kind: Kind, reason: string): void {
    this.skips.push(reason);
  }
}

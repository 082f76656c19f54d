import type { Port } from '../objects.ts';
import { samePorts } from './collection.ts';

/** A full cache starts afresh, which costs some sharing and nothing else. */
const MAX_CACHED = 4096;

function shared<T>(cache: Map<string, T>, key: string, value: T): T {
  const known = cache.get(key);
  if (known !== undefined) return known;
  if (cache.size >= MAX_CACHED) cache.clear();
  cache.set(key, value);
  return value;
}

/** Thousands of objects have the same namespace and the same ports, yet each arrives with its own copies. */
export class CommonParts {
  readonly #namespaces = new Map<string, string>();
  readonly #ports = new Map<string, readonly Port[]>();
  /** Neighbours in a list often have the same ports, which saves making the key. */
  #lastPorts: readonly Port[] = [];

  share<T extends { readonly namespace: string; readonly ports: readonly Port[] }>(object: T): T {
    const { namespace, ports } = object;
    if (!samePorts(ports, this.#lastPorts))
      this.#lastPorts = shared(this.#ports, JSON.stringify(ports), ports);
    return { ...object, namespace: shared(this.#namespaces, namespace, namespace), ports: this.#lastPorts };
  }
}

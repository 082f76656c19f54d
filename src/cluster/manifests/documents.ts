import { messageOf } from '../../base/errors.ts';
import { type Fields, fieldsOf, textOf } from '../../base/json-fields.ts';
import { readTextFile } from '../../base/text-file.ts';
import { requireHeapRoom } from '../../platform/heap.ts';

/** Parsing holds up the event loop, and YAML takes about a second for each megabyte. */
const MAX_YAML_BYTES = 2 * 1024 * 1024;
const MAX_JSON_BYTES = 16 * 1024 * 1024;
/** What parsing takes of the heap, for each character. */
const YAML_EXPANSION = 100;
const JSON_EXPANSION = 4;
/** A file that needs less is never refused. */
const NEGLIGIBLE_BYTES = 4 << 20;
const MAX_LIST_DEPTH = 4;

export interface Manifest {
  /** As written, behind its API group if it has one. */
  readonly type: string;
  /** Always has a namespace. */
  readonly object: Fields & { readonly metadata: Fields };
}

/**
 * Every object in a file, with lists opened.
 * @throws with the path and the cause if the file cannot be read as a whole.
 */
export async function readManifests(path: string): Promise<Manifest[]> {
  const isJson = path.toLowerCase().endsWith('.json');
  const text = readTextFile(path, isJson ? MAX_JSON_BYTES : MAX_YAML_BYTES);
  try {
    if (text.trim() === '') return [];
    const needed = text.length * (isJson ? JSON_EXPANSION : YAML_EXPANSION);
    if (needed > NEGLIGIBLE_BYTES) requireHeapRoom(needed);
    const documents = isJson ? [JSON.parse(text)] : await parseYaml(text);
    return documents.flatMap((document) => flatten(document, {}, 0));
  } catch (error) {
    throw new Error(`cannot read ${path}: ${messageOf(error).split('\n')[0]?.replace(/:$/, '')}`);
  }
}

async function parseYaml(text: string): Promise<unknown[]> {
  const { parseAllDocuments } = await import('yaml');
  // YAML forbids tabs as indentation, but editors write them. No field that is read can span lines.
  const spaced = text.replace(/^[ \t]+/gm, (indent) => indent.replaceAll('\t', '  '));
  return parseAllDocuments(spaced, { merge: true, logLevel: 'error' }).map((document) => {
    if (document.errors[0]) throw document.errors[0];
    return document.toJS();
  });
}

/** The items of a `ServiceList` need not say what they are, so they take it from `implied`. */
function flatten(document: unknown, implied: Fields, depth: number): Manifest[] {
  if (document === null || document === undefined) return [];
  if (depth > MAX_LIST_DEPTH) throw new Error(`lists are nested more than ${MAX_LIST_DEPTH} deep`);
  if (Array.isArray(document)) return document.flatMap((item) => flatten(item, implied, depth + 1));
  const object = fieldsOf(document, 'a document');
  const kind = textOf(object.kind ?? implied.kind, 'kind');
  const apiVersion = textOf(object.apiVersion ?? implied.apiVersion, 'apiVersion');
  if (kind === '') throw new Error('a document has no "kind"');
  if (kind.endsWith('List') && 'items' in object) {
    return flatten(object.items, { kind: kind.slice(0, -'List'.length), apiVersion }, depth + 1);
  }
  const type = apiVersion.slice(0, apiVersion.indexOf('/') + 1) + kind;
  const metadata = fieldsOf(object.metadata, 'metadata');
  return [
    {
      type,
      object: { ...object, metadata: { ...metadata, namespace: metadata.namespace || 'default' } },
    },
  ];
}

import type { PackedEndpoints, Slice } from '../cluster/objects.ts';
import { nextPosition } from '../cluster/packed-endpoints.ts';
import type { PatchPart, SlicePatch } from './protocol.ts';

function* entriesOf(packed: PackedEndpoints): Generator<[text: string, position: number]> {
  for (let position = 0; position < packed.length; position = nextPosition(packed, position)) {
    yield [packed.slice(position, nextPosition(packed, position)), position];
  }
}

function settingOf(slice: Slice): string {
  return JSON.stringify({ ...slice, version: '', triggeredAt: 0, endpoints: '' });
}

/**
 * When one pod of a hundred changes, the whole slice times thousands of nodes would fill the relay's link.
 * Undefined if more than the endpoints has changed.
 */
export function makePatch(old: Slice, slice: Slice): SlicePatch | undefined {
  if (settingOf(old) !== settingOf(slice)) return undefined;
  const positions = new Map(entriesOf(old.endpoints));
  const parts: PatchPart[] = [];
  for (const [text] of entriesOf(slice.endpoints)) {
    const start = positions.get(text);
    const last = parts.at(-1);
    if (typeof last === 'object' && last[0] + last[1] === start) {
      parts[parts.length - 1] = [last[0], last[1] + text.length];
    } else {
      parts.push(start === undefined ? text : [start, text.length]);
    }
  }
  const { namespace, name, version, triggeredAt } = slice;
  return { namespace, name, version, base: old.version, triggeredAt, parts };
}

export function applyPatch(old: Slice, { version, triggeredAt, parts }: SlicePatch): Slice {
  const pieces = parts.map((part) =>
    typeof part === 'string' ? part : old.endpoints.slice(part[0], part[0] + part[1]),
  );
  return { ...old, version, triggeredAt, endpoints: pieces.join('') as PackedEndpoints };
}

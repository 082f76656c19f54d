/**
 * Work on a few dozen octets, four at a time. At that size a call into Buffer's native code costs
 * more than the work.
 */

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export function copyOctets(
  source: DataView,
  from: number,
  target: DataView,
  to: number,
  length: number,
): void {
  let at = 0;
  for (; at + 4 <= length; at += 4) target.setInt32(to + at, source.getInt32(from + at, true), true);
  for (; at < length; at++) target.setUint8(to + at, source.getUint8(from + at));
}

/** Whether the start of `key` recurs in `other` at `from`. `length` is at least four. */
export function sameOctets(key: DataView, other: DataView, from: number, length: number): boolean {
  const last = length - 4;
  for (let at = 0; at < last; at += 4) {
    if (key.getInt32(at, true) !== other.getInt32(from + at, true)) return false;
  }
  return key.getInt32(last, true) === other.getInt32(from + last, true);
}

/** Turns each of a word's octets that lies from `A` to `Z` into lower case. */
export function lowerCaseOctets(word: number): number {
  const low = word & 0x7f7f7f7f;
  // Adding sets an octet's top bit if it is at least `A` in the first sum, and beyond `Z` in the second.
  const capitals = (low + 0x3f3f3f3f) & ~(low + 0x25252525) & ~word & 0x80808080;
  return word | (capitals >>> 2);
}

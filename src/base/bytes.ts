/**
 * Octets held in a string, one per character. Unlike a typed array it is immutable, compares with
 * `===`, serves as a map key and costs little to make.
 */
export type ByteString = string & { readonly brand: 'ByteString' };

export const NO_BYTES = '' as ByteString;

/** Below this length a loop beats the call into Buffer's native code. */
const SHORT_RUN = 24;

export function toByteString(bytes: Uint8Array, start = 0, end: number = bytes.length): ByteString {
  if (end - start > SHORT_RUN) {
    return Buffer.from(bytes.buffer, bytes.byteOffset + start, end - start).toString('latin1') as ByteString;
  }
  if (end === start) return NO_BYTES;
  if (end - start === 4) {
    // An IPv4 address, of which one reply may hold thousands.
    return String.fromCharCode(
      bytes[start] as number,
      bytes[start + 1] as number,
      bytes[start + 2] as number,
      bytes[start + 3] as number,
    ) as ByteString;
  }
  // An array that is pushed to starts with room for seventeen.
  const codes: number[] = new Array(end - start);
  for (let at = start; at < end; at++) codes[at - start] = bytes[at] as number;
  return String.fromCharCode(...codes) as ByteString;
}

export function fromByteString(bytes: ByteString): Buffer {
  return Buffer.from(bytes, 'latin1');
}

export function utf8Bytes(text: string): ByteString {
  return Buffer.from(text, 'utf8').toString('latin1') as ByteString;
}

export function joinBytes(...parts: readonly ByteString[]): ByteString {
  return parts.join('') as ByteString;
}

export function sliceBytes(bytes: ByteString, start: number, end?: number): ByteString {
  return bytes.slice(start, end) as ByteString;
}

export function uint8Bytes(value: number): ByteString {
  return String.fromCharCode(value & 0xff) as ByteString;
}

export function uint16Bytes(value: number): ByteString {
  return String.fromCharCode((value >>> 8) & 0xff, value & 0xff) as ByteString;
}

export function uint32Bytes(value: number): ByteString {
  return String.fromCharCode(
    value >>> 24,
    (value >>> 16) & 0xff,
    (value >>> 8) & 0xff,
    value & 0xff,
  ) as ByteString;
}

export function uint16At(bytes: ByteString, at: number): number {
  return (bytes.charCodeAt(at) << 8) | bytes.charCodeAt(at + 1);
}

export function uint32At(bytes: ByteString, at: number): number {
  return uint16At(bytes, at) * 0x10000 + uint16At(bytes, at + 2);
}

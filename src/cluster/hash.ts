/** FNV-1a, cut to the 30 bits that V8 stores without allocating. One hash can seed the next. */
export function hashText(text: string, seed = 0x811c9dc5 | 0, start = 0, end: number = text.length): number {
  let hash = seed | 0;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return (hash ^ (hash >>> 15)) & 0x3fffffff;
}

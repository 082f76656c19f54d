import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Block } from './plugin.ts';

/** For a path to which CoreDNS does not apply `root`: the working directory comes first. */
export function locate(path: string, block: Block): string {
  return existsSync(path) ? resolve(path) : block.resolvePath(path);
}

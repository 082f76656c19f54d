import { setFlagsFromString } from 'node:v8';

/**
 * V8's defaults trade memory for speed as if it had a machine to itself. These keep the young
 * generation small and collect the old one early. They are set here because a process with
 * capabilities ignores NODE_OPTIONS.
 */
export function tuneHeap(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=20');
}

import { statSync } from 'node:fs';
import type { Clock, Timer } from './clock.ts';
import { codeOf } from './errors.ts';

/**
 * Changes whenever the file at `path` is written, replaced, removed or made. Links are followed, so
 * the swap by which a ConfigMap is updated shows as another inode.
 */
export function stampOf(path: string): string {
  try {
    const { dev, ino, size, mtimeNs, ctimeNs } = statSync(path, { bigint: true });
    return `${dev}:${ino}:${size}:${mtimeNs}:${ctimeNs}`;
  } catch (error) {
    return codeOf(error) ?? 'unreadable';
  }
}

/**
 * Calls `onChange`, which must not throw, at each poll that finds the file changed. Polling works on
 * every file system, and for a file that does not exist yet. Polls pause until `onChange` has finished.
 *
 * Start watching before the first read, or pass as `since` a stamp taken before it: a change in
 * between is then not missed.
 */
export function watchFile(
  clock: Clock,
  path: string,
  interval: number,
  onChange: () => unknown,
  since: string = stampOf(path),
  currentStamp: (path: string) => string = stampOf,
): Timer {
  let known = since;
  return poll(clock, interval, () => {
    const stamp = currentStamp(path);
    if (stamp === known) return undefined;
    known = stamp;
    return onChange();
  });
}

/** Like `clock.every`, but skips a turn while the promise from the last one is pending. */
export function poll(clock: Clock, interval: number, action: () => unknown): Timer {
  let busy = false;
  return clock.every(
    interval,
    () => {
      const work = busy ? undefined : action();
      if (!(work instanceof Promise)) return;
      busy = true;
      work.finally(() => {
        busy = false;
      });
    },
    'chore',
  );
}

import { openSync } from 'node:fs';
import koffi from 'koffi';

/*
 * A socket belongs for life to the network namespace that its thread was in when it was made. So a
 * test can own sockets in many namespaces, without a helper process in each, by switching for a moment.
 */

const CLONE_NEWNET = 0x40000000;

let setns: ((descriptor: number, kind: number) => number) | undefined;
let home: number | undefined;
/** The descriptor of the namespace that this thread is in, or undefined at home. */
let current: number | undefined;

function switchTo(target: number | undefined): number | undefined {
  const previous = current;
  if (target === previous) return previous;
  setns ??= koffi.load('libc.so.6').func('int setns(int, int)');
  home ??= openSync('/proc/self/ns/net', 'r');
  if (setns(target ?? home, CLONE_NEWNET) !== 0) throw new Error(`setns failed with errno ${koffi.errno()}`);
  current = target;
  return previous;
}

/** Sockets that `action` binds or connects before its first `await` belong to `target`. */
export function openSocketsIn<T>(target: number | undefined, action: () => T): T {
  // Node makes the descriptor one tick after it is asked to. Ticks run in order, so these two
  // enclose exactly those that `action` queues.
  let beforeTicks: number | undefined;
  process.nextTick(() => {
    beforeTicks = switchTo(target);
  });
  const before = switchTo(target);
  try {
    return action();
  } finally {
    switchTo(before);
    process.nextTick(() => switchTo(beforeTicks));
  }
}

/** Reaches this machine's loopback, whichever namespace the thread is in. */
export const atHome = <T>(action: () => T): T => openSocketsIn(undefined, action);

/** Every socket and child process made until `action` settles belongs to `target`. */
export async function stayIn<T>(target: number, action: () => Promise<T>): Promise<T> {
  // Sockets that were asked for a moment ago are made first.
  await new Promise(setImmediate);
  const before = switchTo(target);
  try {
    return await action();
  } finally {
    await new Promise(setImmediate);
    switchTo(before);
  }
}

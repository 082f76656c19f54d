import { constants } from 'node:os';
import type { Runtime } from '../base/runtime.ts';

/**
 * Ends a process whose event loop is stuck. Its sockets would otherwise stay bound, and the rules
 * would go on handing it queries that the central servers could answer.
 *
 * The loop keeps pushing back two kernel timers, so no thread is needed. The first raises SIGALRM,
 * handled by libc's `_exit`: a container's first process ignores every signal that has no handler,
 * even SIGKILL. The second raises SIGKILL, for a process that is stopped and cannot run a handler.
 */

const STALL_LIMIT = 5000;
const BEAT = 200;
/** A shorter stall is only logged. */
const NOTABLE_STALL = 1000;

const CLOCK_MONOTONIC = 1;
const SIGEVENT_INTS = 16;

/** The exit status is 14, the number of SIGALRM, since `_exit` gets the signal as its argument. */
export async function startWatchdog({ clock, log }: Runtime): Promise<void> {
  const { default: koffi } = await import('koffi');
  if (koffi.sizeof('long') !== 8) throw new Error('it needs a 64-bit system');
  const libc = koffi.load(null);
  const findSymbol = libc.func('uintptr_t dlsym(void *library, const char *name)');
  const setHandler = libc.func('intptr_t signal(int signal, uintptr_t handler)');
  const createTimer = libc.func('int timer_create(int clock, void *event, void *timer)');
  const setTimer = libc.func('int timer_settime(uint64_t timer, int flags, void *times, void *previous)');

  function kernelTimer(signal: number): (delay: number) => void {
    // struct sigevent: a value of 8 bytes, the signal, and SIGEV_SIGNAL, which is 0.
    const event = new Int32Array(SIGEVENT_INTS);
    event[2] = signal;
    const id = new BigUint64Array(1);
    if (createTimer(CLOCK_MONOTONIC, event, id) !== 0)
      throw new Error(`timer_create: errno ${koffi.errno()}`);
    // struct itimerspec: no interval, then seconds and nanoseconds.
    return (delay) => {
      const times = [0, 0, Math.floor(delay / 1000), (delay % 1000) * 1e6];
      setTimer(id[0], 0, BigInt64Array.from(times, BigInt), null);
    };
  }

  const exitAfter = kernelTimer(constants.signals.SIGALRM);
  const killAfter = kernelTimer(constants.signals.SIGKILL);
  setHandler(constants.signals.SIGALRM, findSymbol(null, '_exit'));

  let lastBeat = clock.now();
  function beat(): void {
    exitAfter(STALL_LIMIT + BEAT);
    killAfter(STALL_LIMIT + 2 * BEAT);
    const stall = clock.now() - lastBeat - BEAT;
    lastBeat = clock.now();
    if (stall >= NOTABLE_STALL) {
      log.warning(
        `node: no query was answered for ${Math.round(stall)} ms; at ${STALL_LIMIT} ms the process ends`,
      );
    }
  }
  beat();
  clock.every(BEAT, beat);
}

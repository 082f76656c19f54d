import { constants } from 'node:os';
import type { Runtime } from '../base/runtime.ts';
import { loadKoffi } from './c-function.ts';

/**
 * Ends a process whose event loop spins. It counts the thread's own CPU time, so one that only waits
 * for a core is spared; the rules send its queries to the central servers meanwhile.
 *
 * The loop keeps pushing back a kernel timer, so no thread is needed. That raises SIGALRM, handled by
 * libc's `_exit`: a container's first process ignores every signal that has no handler, even SIGKILL.
 */

const CPU_SECONDS = 10;
const BEAT = 1000;
/** A shorter stall is not logged. */
const NOTABLE_STALL = 1000;

const CLOCK_THREAD_CPUTIME_ID = 3;
const SIGEVENT_INTS = 16;

/** The exit status is 14, the number of SIGALRM, since `_exit` gets the signal as its argument. */
export function startWatchdog({ clock, log }: Runtime): void {
  const koffi = loadKoffi();
  if (koffi.sizeof('long') !== 8) throw new Error('it needs a 64-bit system');
  const libc = koffi.load(null);
  const findSymbol = libc.func('uintptr_t dlsym(void *library, const char *name)');
  const setHandler = libc.func('intptr_t signal(int signal, uintptr_t handler)');
  const createTimer = libc.func('int timer_create(int clock, void *event, void *timer)');
  const setTimer = libc.func('int timer_settime(uint64_t timer, int flags, void *times, void *previous)');

  // struct sigevent: a value of 8 bytes, the signal, and SIGEV_SIGNAL, which is 0.
  const event = new Int32Array(SIGEVENT_INTS);
  event[2] = constants.signals.SIGALRM;
  const id = new BigUint64Array(1);
  if (createTimer(CLOCK_THREAD_CPUTIME_ID, event, id) !== 0)
    throw new Error(`timer_create: errno ${koffi.errno()}`);
  setHandler(constants.signals.SIGALRM, findSymbol(null, '_exit'));
  // struct itimerspec: no interval, then seconds and nanoseconds.
  const times = BigInt64Array.from([0, 0, CPU_SECONDS, 0], BigInt);

  let lastBeat = clock.now();
  function beat(): void {
    setTimer(id[0], 0, times, null);
    const stall = clock.now() - lastBeat - BEAT;
    lastBeat = clock.now();
    if (stall >= NOTABLE_STALL)
      log.warning(`node: this process answered no query for ${Math.round(stall)} ms`);
  }
  beat();
  clock.every(BEAT, beat, 'chore');
}

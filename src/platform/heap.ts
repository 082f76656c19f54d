import { systemClock } from '../base/clock.ts';
import { boundFunction } from './c-function.ts';
import { relaunchWith } from './relaunch.ts';
import { CORES, MEMORY_LIMIT } from './resources.ts';

const MEBIBYTE = 2 ** 20;
/** What is taken up by Node itself, the answer table and the indexes, beside a share that grows with the heap. */
const OUTSIDE_THE_HEAP = 24;
const HEAP_SHARE = 0.75;
/** A file may fill the heap this far. The rest is for queries, and for tables that grow by doubling. */
const FULLEST_AFTER_LOADING = 0.7;
const LOADING_TIME = 10_000;
const SMALLEST_OLD_SPACE = 48;
/** With no limit, the young generation has the size that it has in the stock pod. */
const STOCK_LIMIT = 170;
const LIMIT_PER_SEMI_SPACE = 64;
const LARGEST_SEMI_SPACE = 16;

/** `mallopt` parameters, from glibc's malloc.h. */
const M_MMAP_THRESHOLD = -3;
const M_ARENA_MAX = -8;
const SMALLEST_MAPPED_BLOCK = 128 << 10;
const TRIM_INTERVAL = 2000;
/** Microseconds of CPU time. With less, an idle server would mostly be trimming. */
const WORK_BEFORE_TRIM = 20_000;
/** For a server without a cluster, which never calls `dropStartUpGarbage`. */
const START_UP_TIME = 10_000;

let loadingEnds: NodeJS.Timeout | undefined;
let collectOnce: (() => void) | undefined;

/**
 * V8 reads these only as it starts. Left alone, it gives a pod of 170 MiB a heap of 259, and a young
 * generation so small that every forwarded query outlives it; on a large machine that one grows to 64 MiB.
 */
export function heapFlagsFor(limit: number | undefined, cores: number = CORES): string[] {
  const doublings = Math.floor(Math.log2((limit ?? STOCK_LIMIT) / LIMIT_PER_SEMI_SPACE));
  const semiSpace = Math.min(2 ** Math.max(doublings, 0), LARGEST_SEMI_SPACE);
  const oldSpace = limit && Math.max(Math.floor(limit * HEAP_SHARE) - OUTSIDE_THE_HEAP, SMALLEST_OLD_SPACE);
  return [
    '--min-semi-space-size=1',
    `--max-semi-space-size=${semiSpace}`,
    ...(oldSpace ? [`--max-old-space-size=${oldSpace}`] : []),
    // Each thread that optimises a function may take 20 MiB while it does.
    '--v8-pool-size=1',
    // Without a core of its own, a collector's thread holds up queries for whole time slices.
    ...(cores === 1 ? ['--single-threaded-gc'] : []),
  ];
}

/**
 * glibc keeps what each thread has freed, which after a burst of compiling is tens of MiB. These make
 * it give that back. Other C libraries do so unasked, and lack the calls.
 */
function tuneAllocator(): void {
  const setOption = boundFunction('int mallopt(int, int)');
  setOption?.(M_ARENA_MAX, 1);
  // Setting the threshold stops glibc from raising it, and with it the amount that it holds back.
  setOption?.(M_MMAP_THRESHOLD, SMALLEST_MAPPED_BLOCK);
  const trim = boundFunction('int malloc_trim(size_t)');
  let trimmedAt = 0;
  function trimAfterWork(): void {
    const { user } = process.cpuUsage();
    if (user - trimmedAt < WORK_BEFORE_TRIM) return;
    trimmedAt = user;
    trim?.(0);
  }
  systemClock.every(TRIM_INTERVAL, trimAfterWork, 'chore');
}

const isSized = process.execArgv.some((flag) => /^--max[-_]semi[-_]space[-_]size/.test(flag));

/**
 * Fits a long-running process to its container. NODE_OPTIONS cannot, since a process with capabilities
 * ignores it. Call it first of all: it may start Node afresh, in the same process.
 */
export function sizeHeap(): void {
  if (!isSized) relaunchWith(heapFlagsFor(MEMORY_LIMIT && MEMORY_LIMIT / MEBIBYTE));
}

/** What can be set while running. */
export function tuneHeap(): void {
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  // Start-up alone would grow the young generation to its limit, and an idle server would keep it so.
  // Where no limit could be set, it stays small for good.
  const allowGrowth = (): void => setFlagsFromString(`--semi-space-growth-factor=${isSized ? 2 : 1}`);
  setFlagsFromString('--semi-space-growth-factor=1');
  setTimeout(allowGrowth, START_UP_TIME).unref();
  setFlagsFromString('--heap-growing-percent=20');
  // Waking another thread costs more than it saves in a young generation of this size.
  setFlagsFromString('--no-parallel-scavenge');
  tuneAllocator();

  collectOnce = () => {
    collectGarbage();
    allowGrowth();
  };
}

function collectGarbage(): void {
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  setFlagsFromString('--expose-gc');
  const collect = process.getBuiltinModule('node:vm').runInNewContext('gc');
  // Given any options, Node 20 collects only the young generation.
  if (Number.parseInt(process.versions.node, 10) < 24) collect();
  else collect({ type: 'major', execution: 'sync', flavor: 'last-resort' });
}

/**
 * Drops the garbage of start-up, which an idle server would otherwise keep for minutes. That stops the
 * process for some tens of milliseconds, so it is done once, before it is ready, and only after `tuneHeap`.
 */
export function dropStartUpGarbage(): void {
  collectOnce?.();
  collectOnce = undefined;
}

/**
 * A full heap ends the process, so whoever builds something large from a file asks first.
 * @throws Error with the code ENOMEM unless `bytes` more would fit.
 */
export function requireHeapRoom(bytes = 0, fullest: number = FULLEST_AFTER_LOADING, garbage = 0): void {
  const { getHeapStatistics, setFlagsFromString } = process.getBuiltinModule('node:v8');
  const limit = getHeapStatistics().heap_size_limit;
  const share = (): number => (getHeapStatistics().used_heap_size + bytes) / limit;
  if (share() <= fullest + garbage) return;
  // V8 ends a process that collects a nearly full heap several times in a row, even if it was asked to.
  setFlagsFromString('--no-detect-ineffective-gcs-near-heap-limit');
  clearTimeout(loadingEnds);
  loadingEnds = setTimeout(
    setFlagsFromString,
    LOADING_TIME,
    '--detect-ineffective-gcs-near-heap-limit',
  ).unref();
  collectGarbage();
  if (share() <= fullest) return;
  const size = Math.round(limit / MEBIBYTE);
  const message = `not enough memory in a heap of ${size} MiB (shrink the file, or raise the memory limit)`;
  throw Object.assign(new Error(message), { code: 'ENOMEM' });
}

import { boundFunction } from './c-function.ts';
import { holdReloadSignal } from './reload-signal.ts';

type Execute = (program: string, words: readonly string[], environment: NodeJS.ProcessEnv) => void;

const F_SETFD = 2;
const STANDARD_STREAMS = [0, 1, 2];

/** Node has marked every inherited descriptor to be closed by `exec`, and only the standard streams are restored. */
function needsOtherDescriptors(): boolean {
  return process.connected || process.argv.some((word) => /\/(?:dev|proc\/self)\/fd\//.test(word));
}

/** For Node before 22.15, which has no `process.execve`. */
function executeThroughLibc(program: string, words: readonly string[]): void {
  const control = boundFunction('int fcntl(int, int, int)');
  for (const descriptor of STANDARD_STREAMS) control?.(descriptor, F_SETFD, 0);
  boundFunction('int execv(const char *, const char **)')?.(program, [...words, null]);
}

/**
 * Replaces this program with itself under more flags for Node; flags that were already given win. The
 * process keeps its ID, its standard streams and its capabilities. Returns only where that cannot be done.
 */
export function relaunchWith(flags: readonly string[]): void {
  if (process.platform !== 'linux' || needsOtherDescriptors()) return;
  const { execPath, execArgv, argv, argv0 } = process;
  const words = [argv0, ...holdReloadSignal(), ...flags, ...execArgv, ...argv.slice(1)];
  const { execve = executeThroughLibc } = process as { execve?: Execute };
  try {
    execve(execPath, words, process.env);
  } catch {
    // Node's permission model forbids it. The caller makes do with what can be set while running.
  }
}

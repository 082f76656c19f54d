import { boundFunction } from './c-function.ts';

/**
 * SIGUSR1 means "reload" to us and "open the inspector" to Node, which has it until our listener is in place.
 * Node 22.14 and later can be told to leave it blocked. Under an earlier one the inspector is closed again.
 */

const LEAVE_BLOCKED = '--disable-sigusr1';
const SIG_BLOCK = 0;
const SIG_UNBLOCK = 1;
const SIGUSR1 = 10;
/** Node opens the inspector from another thread, which may be slow to run. */
const INSPECTOR_CHECKS = [0, 100, 1000];

function changeMask(how: number): boolean {
  const set = new BigUint64Array(16).fill(1n << BigInt(SIGUSR1 - 1), 0, 1);
  return boundFunction('int pthread_sigmask(int, const void *, void *)')?.(how, set, null) === 0;
}

/** Keeps the signal waiting across `exec`, and gives the flags with which the next Node leaves it so. */
export function holdReloadSignal(): string[] {
  if (process.execArgv.includes(LEAVE_BLOCKED) || !changeMask(SIG_BLOCK)) return [];
  return process.allowedNodeEnvironmentFlags.has(LEAVE_BLOCKED) ? [LEAVE_BLOCKED] : [];
}

/** A listener must be in place. */
export function takeOverReloadSignal(): void {
  changeMask(SIG_UNBLOCK);
  const isDebugged = /--inspect(?![-_](?:port|publish))/.test(
    [...process.execArgv, process.env.NODE_OPTIONS].join(' '),
  );
  if (isDebugged || !process.features.inspector) return;
  const inspector = process.getBuiltinModule('node:inspector');
  for (const delay of INSPECTOR_CHECKS) setTimeout(() => inspector.url() && inspector.close(), delay).unref();
}

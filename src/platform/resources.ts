import { readFileSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';
import { join } from 'node:path';

/** What this process may use. */
export interface Resources {
  /** May be a fraction. */
  readonly cpus: number;
  /** In bytes. */
  readonly memory: number;
}

/** Takes the tightest limit of the machine, the process's control group and that group's ancestors. */
export function readResources(
  root = '/',
  machine: Resources = { cpus: availableParallelism(), memory: totalmem() },
): Resources {
  let { cpus, memory } = machine;
  for (const line of readOrEmpty(join(root, 'proc/self/cgroup')).split('\n')) {
    // Version 2 has one hierarchy with no name. Version 1 mounts each under the names of its controllers.
    const [, controllers, path] = /^\d+:([^:]*):(\/.*)$/.exec(line) ?? [];
    if (controllers === undefined || path === undefined) continue;
    const steps = path.split('/').filter((step) => step !== '' && step !== '..');
    // A container often has its own group mounted as the top, and then only that level exists.
    for (let depth = 0; depth <= steps.length; depth++) {
      const group = join(root, 'sys/fs/cgroup', controllers, ...steps.slice(0, depth));
      const read = (file: string): string => readOrEmpty(join(group, file));
      const [quota, period] = (
        read('cpu.max') || `${read('cpu.cfs_quota_us')} ${read('cpu.cfs_period_us')}`
      ).split(' ');
      cpus = tighter(cpus, Number(quota) / Number(period));
      memory = tighter(memory, Number(read('memory.max') || read('memory.limit_in_bytes')));
    }
  }
  return { cpus, memory };
}

/** No limit is spelt "max", -1 or not at all. */
function tighter(known: number, limit: number): number {
  return limit > 0 ? Math.min(known, limit) : known;
}

function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, 'latin1').trim();
  } catch {
    return '';
  }
}

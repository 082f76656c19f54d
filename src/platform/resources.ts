// Not imported: that would load all of these modules' exports before `cli.ts` starts Node afresh.
const { readFileSync } = process.getBuiltinModule('node:fs');
const { availableParallelism, totalmem } = process.getBuiltinModule('node:os');
const { join } = process.getBuiltinModule('node:path');

/** What this process may use. */
export interface Resources {
  /** May be a fraction. */
  readonly cpus: number;
  /** In bytes. */
  readonly memory: number;
}

/** A limit that is absent shows as zero or as a huge number. */
export function memoryLimitOf(reported = 0): number | undefined {
  return reported > 0 && reported < totalmem() ? reported : undefined;
}

/** The container's, in bytes. */
export const MEMORY_LIMIT: number | undefined = memoryLimitOf(process.constrainedMemory());

export function readResources(): Resources {
  return { cpus: readCpus('/', availableParallelism()), memory: MEMORY_LIMIT ?? totalmem() };
}

/** Takes the tightest quota of the machine, the process's control group and that group's ancestors. */
export function readCpus(root: string, machineCpus: number): number {
  let cpus = machineCpus;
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
      // No quota is spelt "max", -1 or not at all.
      if (Number(quota) > 0) cpus = Math.min(cpus, Number(quota) / Number(period));
    }
  }
  return cpus;
}

function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, 'latin1').trim();
  } catch {
    return '';
  }
}

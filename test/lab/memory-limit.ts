import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Command } from './child.ts';
import { releaseLater } from './resources.ts';

function ownGroup(): { directory: string; limitFile: string } {
  const groups = readFileSync('/proc/self/cgroup', 'utf8');
  const version1 = /^\d+:memory:(.*)$/m.exec(groups)?.[1];
  return version1
    ? { directory: join('/sys/fs/cgroup/memory', version1), limitFile: 'memory.limit_in_bytes' }
    : { directory: join('/sys/fs/cgroup', /^0::(.*)$/m.exec(groups)?.[1] ?? ''), limitFile: 'memory.max' };
}

/**
 * The words that run a command under a memory limit, in a new control group beneath this process's own.
 * Undefined where the machine does not let us make one.
 */
export function underMemoryLimit(mebibytes: number): Command | undefined {
  try {
    const { directory, limitFile } = ownGroup();
    const group = join(directory, `truename-lab-${randomUUID()}`);
    mkdirSync(group);
    releaseLater(() => rmdirSync(group));
    writeFileSync(join(group, limitFile), `${mebibytes * 2 ** 20}`, { flag: 'r+' });
    return ['sh', '-c', 'echo $$ >"$0" && exec "$@"', join(group, 'cgroup.procs')];
  } catch {
    return undefined;
  }
}

import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { type Child, type Command, run } from '../test/lab/child.ts';
import { scratchDirectory } from '../test/lab/resources.ts';

export interface NativePrograms {
  readonly generator: string;
  readonly responder: string;
}

const SERVER_CORE = '0';

export const onServerCore = (command: Command): Command => ['taskset', '-c', SERVER_CORE, ...command];

/** Of the threads that it has, to the nanosecond. The process's own figure moves in steps of 10 ms. */
export function cpuSecondsOf(process: Child): number {
  return [...cpuSecondsByThread(process).values()].reduce((sum, seconds) => sum + seconds, 0);
}

export function cpuSecondsByThread({ pid }: Child): Map<string, number> {
  const ofThread = (id: string): number =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${id}/schedstat`, 'utf8'), 10);
  return new Map(readdirSync(`/proc/${pid}/task`).map((id) => [id, ofThread(id) / 1e9]));
}

/** Moves this process, and so all that it starts, off the core that the servers get. */
export async function leaveServerCore(): Promise<void> {
  const cores = availableParallelism();
  if (cores < 2) throw new Error('the benchmark needs two cores: one for the server and one for the load');
  await run(['taskset', '-a', '-p', '-c', `1-${cores - 1}`, `${process.pid}`]);
}

/** Node cannot send fast enough to saturate the fastest servers, so the load comes from C. */
export async function buildNativePrograms(): Promise<NativePrograms> {
  const directory = scratchDirectory();
  async function build(name: string): Promise<string> {
    const source = join(import.meta.dirname, 'native', `${name}.c`);
    await run(['cc', '-O2', '-Wall', '-Werror', '-o', join(directory, name), source]);
    return join(directory, name);
  }
  return { generator: await build('generator'), responder: await build('responder') };
}

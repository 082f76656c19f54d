import type { Configure } from '../../chain/plugin.ts';
import { expectArgs, onlyOne, readInteger, readOptions } from '../../corefile/arguments.ts';
import { type Resources, readResources } from '../../platform/resources.ts';

const MIB = 1 << 20;
/** A thread with its queues and a full table. */
const WORKER_MEMORY = 24 * MIB;
/** The stock pod's limit, all of which the largest cluster may need. */
const SERVER_MEMORY = 170 * MIB;
/** The main thread still counts every hit and answers every miss, so it limits what more threads can add. */
const MAX_AUTOMATIC_SOCKETS = 8;
export const MAX_SOCKETS = 16;

/** A part of a CPU gets no thread, since a process that overdraws its quota is paused as a whole. */
export function automaticSockets({ cpus, memory }: Resources): number {
  const affordable = 1 + Math.floor((memory - SERVER_MEMORY) / WORKER_MEMORY);
  return Math.max(
    1,
    Math.min(Math.floor(cpus), affordable, MAX_AUTOMATIC_SOCKETS, mostSockets({ cpus, memory })),
  );
}

/** A number that was written for CoreDNS, whose sockets cost next to nothing, must not get the pod killed. */
export function mostSockets({ memory }: Resources): number {
  return Math.min(1 + Math.floor(memory / 2 / WORKER_MEMORY), MAX_SOCKETS);
}

export const configure: Configure = (directives, block) => {
  const directive = onlyOne(directives);
  const [text] = expectArgs(directive, 0, 1, 'multisocket [SOCKETS]');
  readOptions(directive, {});
  const resources = readResources();
  const wanted =
    text === undefined ? automaticSockets(resources) : readInteger(directive, text, 1, 2 ** 31 - 1);
  const sockets = Math.min(wanted, mostSockets(resources));
  if (sockets < wanted) {
    const problem = `using ${sockets} of ${wanted} sockets, since each needs a thread`;
    const remedy = sockets < MAX_SOCKETS ? 'raise the memory limit' : 'add replicas';
    block.warn(directive, problem, `lower the number and ${remedy} if that is too slow`);
  }
  block.settings.udpSockets = sockets;
  return undefined;
};

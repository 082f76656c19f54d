// Not imported: that would load all of the module's exports before `cli.ts` starts Node afresh.
const { availableParallelism, totalmem } = process.getBuiltinModule('node:os');

/** A limit that is absent shows as zero or as a huge number. */
export function memoryLimitOf(reported = 0): number | undefined {
  return reported > 0 && reported < totalmem() ? reported : undefined;
}

/** The container's, in bytes. */
export const MEMORY_LIMIT: number | undefined = memoryLimitOf(process.constrainedMemory());

/** Those that this process may run on. */
export const CORES: number = availableParallelism();

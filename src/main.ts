import { tuneHeap } from './platform/heap.ts';
import { takeOverReloadSignal } from './platform/reload-signal.ts';

/** The program behind `cli.ts`. Gives the exit code. */
export async function start(args: readonly string[], keepsRunning: boolean): Promise<number> {
  if (keepsRunning) {
    takeOverReloadSignal();
    tuneHeap();
  }
  const { main } = await import('./commands/index.ts');
  return main(args);
}

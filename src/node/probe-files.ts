import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';

const RENEWAL = 1000;

/**
 * Probes that only this process can answer. Two pods on a node share its ports, so an HTTP probe may
 * reach either. Here the process keeps making the file `alive`, and `ready` while it is, and a probe
 * passes if it can delete the file: the process has then made it since the last probe.
 *
 * @throws if the directory cannot be made.
 */
export function serveProbeFiles(directory: string, isReady: () => boolean, { clock, log }: Runtime): void {
  mkdirSync(directory, { recursive: true });
  let complaint = '';
  clock.every(
    RENEWAL,
    () => {
      try {
        for (const name of isReady() ? ['alive', 'ready'] : ['alive'])
          writeFileSync(join(directory, name), '');
      } catch (error) {
        if (messageOf(error) !== complaint) log.error(`node: cannot answer probes: ${messageOf(error)}`);
        complaint = messageOf(error);
      }
    },
    'chore',
  );
}

import type { Runtime } from '../base/runtime.ts';
import type { Server } from '../server/server.ts';

/** The server that an admin endpoint speaks for. */
export interface Subject {
  readonly server: Server;
  readonly runtime: Runtime;
  readonly corefilePath: string;
}

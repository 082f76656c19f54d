import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import type { ControlPlane } from './control-plane.ts';
import { openScope, scratchDirectory, scratchRoot } from './resources.ts';

async function startControlPlane(): Promise<ControlPlane> {
  const { ControlPlane } = await import('./control-plane.ts');
  return ControlPlane.start({ controllers: true });
}

/** Runs in vitest's main process, and starts the shared control plane when a worker first asks for it. */
export default async function setUp(): Promise<() => Promise<void>> {
  const close = openScope();
  let plane: Promise<ControlPlane> | undefined;
  let tenants = 0;
  const broker = createServer((_request, response) => {
    plane ??= startControlPlane();
    plane.then(
      ({ details }) => response.end(JSON.stringify({ ...details, tenant: tenants++ % 128 })),
      (error: unknown) => response.writeHead(500).end(String(error)),
    );
  });
  process.env.TRUENAME_LAB_SCRATCH = scratchRoot();
  process.env.TRUENAME_LAB_BROKER = join(scratchDirectory(), 'broker');
  await once(broker.listen(process.env.TRUENAME_LAB_BROKER), 'listening');
  return () => {
    broker.close();
    return close();
  };
}

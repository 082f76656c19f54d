import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../../test/lab/child.ts';
import { NetworkNamespace } from '../../test/lab/namespace.ts';
import { scoped, scratchDirectory } from '../../test/lab/resources.ts';
import { Guest } from '../guest.ts';
import { startRuntime } from '../node.ts';
import { cached } from './cache.ts';
import { guestFiles } from './guest-disk.ts';
import { imageLayout } from './images.ts';

/** Above the compiled program's layer, and below those with Node or a peer. */
const LARGE = 16 << 20;

export interface LoadedDisk {
  /** A copy for one guest, on which containerd holds the images' large layers. */
  readonly disk: string;
  /** The rest of the images. */
  readonly archive: string;
}

async function copyDisk(from: string, to: string): Promise<string> {
  await run(['cp', '--sparse=always', join(from, 'disk'), to]);
  return join(to, 'disk');
}

async function pack(layout: string, without: readonly string[]): Promise<string> {
  const archive = join(scratchDirectory(), 'images.tar');
  await run(['tar', '-cf', archive, ...without.map((name) => `--exclude=${name}`), '-C', layout, '.']);
  return archive;
}

/** The guest needs minutes to import a large layer, so that is done only when one has changed. */
export async function loadedDisk(): Promise<LoadedDisk> {
  const [layout, empty] = await Promise.all([imageLayout(), guestFiles()]);
  const blobs = join(layout, 'blobs/sha256');
  const large = readdirSync(blobs)
    .filter((name) => statSync(join(blobs, name)).size > LARGE)
    .sort();
  const loaded = await cached('loaded-disk', [empty, large], (directory) =>
    scoped(async () => {
      const network = await NetworkNamespace.create();
      const guest = await Guest.boot(network, await copyDisk(empty, directory), await pack(layout, []));
      await startRuntime(guest);
      await guest.run('sync');
    }),
  );
  return { disk: await copyDisk(loaded, scratchDirectory()), archive: await pack(layout, large) };
}

import { lstatSync, readdirSync, type Stats } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { codeOf } from '../base/errors.ts';

/**
 * Each server has a directory of its own, with mode 0700 and a random name, so another user can neither
 * enter it nor put anything in its place beforehand. Only what belongs to our own user is ever believed.
 */

export const DIRECTORY_PREFIX = 'truename-admin-';
export const SOCKET_NAME = 'socket';
/** What `sun_path` holds on every system. A longer path would be cut short without a word. */
const MAX_PATH_BYTES = 103;

/** Best first. Every pod has a writable /dev/shm, even with a read-only root. */
export function socketPlaces(): string[] {
  const chosen = process.env.TRUENAME_ADMIN_DIR;
  return chosen ? [chosen] : [...new Set(['/dev/shm', tmpdir()])];
}

export function checkPathLength(path: string): void {
  if (Buffer.byteLength(path) > MAX_PATH_BYTES)
    throw new Error(`the path of a socket has at most ${MAX_PATH_BYTES} bytes`);
}

/** Undefined unless it exists and is our user's. A symbolic link is not followed. */
export function ownFile(path: string): Stats | undefined {
  try {
    const stats = lstatSync(path);
    return stats.uid === process.geteuid?.() ? stats : undefined;
  } catch {
    return undefined;
  }
}

/** The directories that our user's servers made, whether or not they still run. */
export function ownDirectories(place: string): string[] {
  let names: string[];
  try {
    names = readdirSync(place);
  } catch {
    return [];
  }
  return names
    .filter((name) => name.startsWith(DIRECTORY_PREFIX))
    .map((name) => join(place, name))
    .filter((path) => {
      const stats = ownFile(path);
      return stats?.isDirectory() && (stats.mode & 0o077) === 0;
    });
}

/** Tells whether nothing listens there. A server that is only busy or stopped still does. */
export function isDead(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ path }, () => {
      socket.destroy();
      resolve(false);
    });
    socket.on('error', (error) => resolve(['ECONNREFUSED', 'ENOENT'].includes(codeOf(error) ?? '')));
  });
}

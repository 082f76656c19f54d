import { once } from 'node:events';
import { lstatSync, mkdtempSync, rmdirSync, rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import {
  checkPathLength,
  DIRECTORY_PREFIX,
  isDead,
  ownDirectories,
  ownFile,
  SOCKET_NAME,
} from './socket-files.ts';

export interface PrivateSocket {
  readonly path: string;
  /** Removes its files at once. */
  close(): void;
}

type Accept = (socket: Socket) => void;

/** A younger directory whose socket does not answer may belong to a server that is just starting. */
const STARTING_TIME = 10_000;

async function bind(path: string, accept: Accept): Promise<PrivateSocket> {
  checkPathLength(path);
  const listener = createServer(accept);
  // `listen` binds before it returns, so the socket is born with mode 0600. It never follows a link.
  const mask = process.umask(0o177);
  try {
    listener.listen({ path, exclusive: true });
  } finally {
    process.umask(mask);
  }
  await once(listener, 'listening');
  // A failed accept, for want of descriptors, fails only that command.
  listener.on('error', () => undefined);
  return { path, close: () => void listener.close() };
}

/** Replaces nothing but a socket that a dead server of our own user left. */
export async function listenAt(path: string, accept: Accept): Promise<PrivateSocket> {
  if (lstatSync(path, { throwIfNoEntry: false })) {
    if (!ownFile(path)?.isSocket()) throw new Error("it exists, and is not a socket of this user's");
    if (!(await isDead(path))) throw new Error('another server listens there');
    rmSync(path, { force: true });
  }
  return bind(path, accept);
}

/** Listens in a new private directory below `place`, and clears away those of dead servers. */
export async function listenBelow(place: string, accept: Accept, now: number): Promise<PrivateSocket> {
  for (const directory of ownDirectories(place)) {
    const isOld = Math.abs(now - (ownFile(directory)?.mtimeMs ?? now)) > STARTING_TIME;
    if (isOld && (await isDead(join(directory, SOCKET_NAME)))) removeDirectory(directory);
  }
  const directory = mkdtempSync(join(place, DIRECTORY_PREFIX));
  try {
    const socket = await bind(join(directory, SOCKET_NAME), accept);
    return {
      path: socket.path,
      close(): void {
        socket.close();
        removeDirectory(directory);
      },
    };
  } catch (error) {
    removeDirectory(directory);
    throw error;
  }
}

function removeDirectory(directory: string): void {
  try {
    rmSync(join(directory, SOCKET_NAME), { force: true });
    rmdirSync(directory);
  } catch {
    // Another server was faster, or the directory holds something that is not ours to remove.
  }
}

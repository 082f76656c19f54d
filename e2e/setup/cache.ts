import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { type Command, run } from '../../test/lab/child.ts';
import { say } from '../progress.ts';

export const PROJECT: string = resolve(import.meta.dirname, '../..');
export const CACHE: string = join(homedir(), '.cache/truename-e2e');

/** A directory that `make` has filled. It is made anew when `inputs` change, and never found half made. */
export async function cached(
  name: string,
  inputs: unknown,
  make: (directory: string) => Promise<unknown>,
): Promise<string> {
  const key = createHash('sha256').update(JSON.stringify(inputs)).digest('hex').slice(0, 12);
  const directory = join(CACHE, `${name}.${key}`);
  if (existsSync(directory)) return directory;
  say(`Making ${name}`);
  const unfinished = join(CACHE, `${name}.unfinished`);
  mkdirSync(CACHE, { recursive: true });
  for (const old of readdirSync(CACHE).filter((entry) => entry.startsWith(`${name}.`))) {
    rmSync(join(CACHE, old), { recursive: true });
  }
  mkdirSync(unfinished);
  await make(unfinished);
  renameSync(unfinished, directory);
  return directory;
}

/** What the command mounts is gone when it ends, however it ends. */
export const withOwnMounts = (command: Command): Command => ['unshare', '--mount', ...command];

export function runScript(
  script: string,
  cwd: string,
  env: Record<string, string> = {},
  within: Command = [],
): Promise<string> {
  const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;
  return run([...within, ...withOwnMounts(['bash', '-euo', 'pipefail', '-c', script])], {
    cwd,
    env: { PATH, ...env },
  });
}

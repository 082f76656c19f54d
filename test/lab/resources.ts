import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

type Release = () => unknown;

const held: Release[] = [];
let scratch = process.env.TRUENAME_LAB_SCRATCH;

/** Whatever the lab starts is registered here, and ends with the test, suite or scenario that started it. */
export function releaseLater(release: Release): void {
  held.push(release);
}

/** Returns a function that releases everything registered from now on, newest first. */
export function openScope(): () => Promise<void> {
  const mark = held.length;
  return async () => {
    const failures: unknown[] = [];
    for (const release of held.splice(mark).reverse()) {
      try {
        await release();
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw new AggregateError(failures, 'the lab could not be cleaned up');
  };
}

/** Runs `action`, then releases what it started. */
export async function scoped<T>(action: () => Promise<T>): Promise<T> {
  const close = openScope();
  const result = await action().catch(async (error) => {
    // A failure to clean up is often caused by the first one, and must not hide it.
    await close().catch(console.error);
    throw error;
  });
  await close();
  return result;
}

/** Test workers are killed rather than left to exit, so they inherit this directory from the runner. */
export function scratchRoot(): string {
  if (scratch === undefined) {
    const made = mkdtempSync(join(tmpdir(), 'truename-lab-'));
    process.once('exit', () => rmSync(made, { recursive: true, force: true, maxRetries: 3 }));
    scratch = made;
  }
  return scratch;
}

/** A new directory holding `files` (relative path to text), removed when the run ends. */
export function scratchDirectory(files: Readonly<Record<string, string>> = {}): string {
  const directory = mkdtempSync(join(scratchRoot(), 'd-'));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  return directory;
}

import { readdirSync } from 'node:fs';
import { join } from 'node:path';

const NOT_OURS = /^(\.git|node_modules|dist)$/;

/** The project's files below a directory, by their paths from its root. */
export function filesIn(directory: string): string[] {
  return readdirSync(directory, { withFileTypes: true })
    .filter(({ name }) => !NOT_OURS.test(name))
    .flatMap((entry) => {
      const path = join(directory, entry.name);
      return entry.isDirectory() ? filesIn(path) : [path];
    });
}

export const PAGES: readonly string[] = filesIn('.').filter((path) => path.endsWith('.md'));

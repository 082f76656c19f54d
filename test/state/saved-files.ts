import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkedHeader, entriesOf } from '../../src/state/format.ts';
import { waitFor } from '../lab/waiting.ts';

/** The entries of the files under a `--state-dir` whose names begin with `topic`, as JSON. */
export function savedText(directory: string, topic = ''): string {
  const path = join(directory, 'truename-state');
  const names = readdirSync(path).filter((name) => name.startsWith(topic) && !name.endsWith('.new'));
  if (names.length === 0) throw new Error(`nothing is saved of ${topic}`);
  const files = names.map((name) => readFileSync(join(path, name)));
  return JSON.stringify(files.flatMap((file) => [...entriesOf(file, checkedHeader(file))]));
}

/** Waits until each topic has a file that holds its text. */
export async function untilSaved(directory: string, wanted: Readonly<Record<string, string>>): Promise<void> {
  for (const [topic, text] of Object.entries(wanted))
    await waitFor(`${text} in the saved ${topic}`, () => savedText(directory, topic).includes(text));
}

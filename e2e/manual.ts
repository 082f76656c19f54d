import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT } from './setup/cache.ts';

export interface Fence {
  /** Of the section that it stands in. */
  readonly heading: string;
  readonly language: string;
  readonly text: string;
}

export function fencesOf(page: string): Fence[] {
  const fences: Fence[] = [];
  let heading = '';
  const parts = readFileSync(join(PROJECT, page), 'utf8').matchAll(
    /^#+ (.*)$|^```(\w*).*\n([\s\S]*?)^```$/gm,
  );
  for (const [, title, language = '', text = ''] of parts) {
    if (title === undefined) fences.push({ heading, language, text });
    else heading = title;
  }
  return fences;
}

/** The first fence of a language that holds `part`. @throws if the page has none. */
export function fenceWith(page: string, language: string, part: string): string {
  const found = fencesOf(page).find((fence) => fence.language === language && fence.text.includes(part));
  if (found === undefined) throw new Error(`${page} has no ${language} fence with "${part}"`);
  return found.text;
}

/** A line that ends in a backslash or a pipe goes on in the next. */
export const commandsIn = (script: string): string[] =>
  script.split(/(?<![\\|])\n/).filter((line) => !/^\s*(#|$)/.test(line));

/** A page's shell commands by heading, in their order. */
export function commandsOf(page: string): Map<string, string[]> {
  const sections = new Map<string, string[]>();
  for (const { heading, language, text } of fencesOf(page)) {
    if (language === 'sh') sections.set(heading, [...(sections.get(heading) ?? []), ...commandsIn(text)]);
  }
  return sections;
}

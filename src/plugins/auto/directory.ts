import { basename } from 'node:path';
import type { FileProblems } from '../../base/problems.ts';
import type { Block } from '../../chain/plugin.ts';
import { expectArgs } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';
import { compilePattern, PatternError } from '../../lang/pattern.ts';
import { type LowerName, parseLowerName } from '../../wire/name.ts';

const USAGE = 'directory DIR [REGEXP TEMPLATE]';

export interface ZoneDirectory {
  readonly path: string;
  /** The zone that a file of this name holds, if any. */
  originOf(fileName: string): string | undefined;
}

export function readDirectory(line: Directive, block: Block): ZoneDirectory {
  const [directory, source, template] = expectArgs(line, 1, 3, USAGE);
  const path = block.resolvePath(directory as string);
  if (source === undefined) return { path, originOf: (fileName) => /db\.(.*)/.exec(fileName)?.[1] };
  if (template === undefined)
    throw new CorefileError(line, 'the template is missing', `write it as "${USAGE}"`);
  try {
    const pattern = compilePattern(source);
    if (pattern.groupCount === 0) throw new PatternError('the regular expression has no group');
    const unknown = [...template.matchAll(/\{(\d+)\}/g)].find(
      ([, group]) => Number(group) > pattern.groupCount,
    );
    if (unknown)
      block.warn(line, `the regular expression has no group ${unknown[0]}, which so is empty`, 'add it');
    return {
      path,
      originOf(fileName): string | undefined {
        const groups = pattern.match(fileName);
        return groups && template.replace(/\{(\d+)\}/g, (_, group) => groups[Number(group)] ?? '');
      },
    };
  } catch (error) {
    if (!(error instanceof PatternError)) throw error;
    throw new CorefileError(line, error.message, 'give an expression and a template such as db\\.(.*) {1}');
  }
}

/** The path of each zone's file, among the files below the directory. */
export function findZoneFiles(
  directory: ZoneDirectory,
  paths: readonly string[],
  problems: FileProblems,
): Map<LowerName, string> {
  const files = new Map<LowerName, string>();
  for (const path of paths) {
    const origin = directory.originOf(basename(path));
    if (origin === undefined) continue;
    const apex = parseLowerName(origin);
    if (apex === undefined)
      problems.add(`${path} is skipped, since ${JSON.stringify(origin)} is not a domain name`);
    else if (files.has(apex))
      problems.add(`${path} is skipped, since ${files.get(apex)} holds the zone ${apex}`);
    else files.set(apex, path);
  }
  return files;
}

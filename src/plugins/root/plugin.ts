import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { codeOf, messageOf } from '../../base/errors.ts';
import type { Block, Configure } from '../../chain/plugin.ts';
import { lastOne, onlyArg, readOptions } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';

/** A missing directory only warns, since a volume may be mounted there later. */
function checkDirectory(directive: Directive, path: string, block: Block): void {
  let isDirectory: boolean;
  try {
    isDirectory = statSync(path).isDirectory();
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') {
      throw new CorefileError(
        directive,
        `cannot use ${path}: ${messageOf(error)}`,
        'name a readable directory',
      );
    }
    block.warn(directive, `${path} does not exist`, 'create it, or correct the path');
    return;
  }
  if (!isDirectory) block.warn(directive, `${path} is not a directory`, 'name a directory');
}

export const configure: Configure = (directives, block) => {
  const directive = lastOne(directives);
  readOptions(directive, {});
  const path = resolve(block.settings.root, onlyArg(directive, 'root PATH'));
  checkDirectory(directive, path, block);
  block.settings.root = path;
  return undefined;
};

import type { Address } from '../../base/address.ts';
import type { ReadFile } from '../../base/data-files.ts';
import { codeOf, messageOf } from '../../base/errors.ts';
import { FileProblems } from '../../base/problems.ts';
import { FileError } from '../../base/text-file.ts';
import { loadInSlices } from '../../platform/slices.ts';
import { type HostTable, parseHostAddress } from './host-table.ts';

const MAX_FILE_BYTES = 16 * 1024 * 1024;

/**
 * Adds the entries of a hosts(5) file to `table`. Like a C library it passes over what it cannot
 * read, and returns those problems.
 * @throws FileError
 */
export async function readHostsFile(path: string, table: HostTable, read: ReadFile): Promise<string[]> {
  const text = read(path, MAX_FILE_BYTES);
  const problems = new FileProblems();
  let line = 1;
  let column = 0;
  let address: Address | undefined;
  const skip = (word: string, expected: string): void =>
    problems.add(
      `${path}:${line}: ${JSON.stringify(word.slice(0, 80))} is not ${expected}, so it is skipped`,
    );

  function take(word: string): void {
    if (word === '\n') {
      line++;
      column = 0;
    } else if (word.startsWith('#')) {
      return;
    } else if (column++ === 0) {
      address = parseHostAddress(word);
      if (address === undefined) skip(word, 'an IP address');
    } else if (address !== undefined && table.add(address, word) === 'invalid') {
      skip(word, 'a host name');
    }
  }

  try {
    await loadInSlices(text.matchAll(/\n|#[^\n]*|[^\s#]+/g), ([word]) => take(word));
  } catch (error) {
    throw new FileError(path, messageOf(error), codeOf(error));
  }
  return problems.list(path);
}

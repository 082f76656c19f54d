import { existsSync } from 'node:fs';
import { decodeText, readTextFile } from '../base/text-file.ts';
import type { Corefile } from '../corefile/corefile.ts';
import { MAX_COREFILE_BYTES } from '../corefile/limits.ts';
import { parseCorefile } from '../corefile/parse.ts';
import { isStandardInput } from '../tools/common/text-stream.ts';
import type { Flags } from './flags.ts';

export const COREFILE_FLAGS = {
  conf: { value: 'FILE', default: 'Corefile', help: 'the Corefile; "stdin" reads it from a pipe' },
  'dns.port': { value: 'PORT', default: '53', alias: 'p', help: 'the port of zones that name none' },
} as const;

export type CorefileFlags = Flags<keyof typeof COREFILE_FLAGS>;

async function readStandardInput(): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    size += chunk.length;
    if (size > MAX_COREFILE_BYTES) throw new Error(`the Corefile is larger than ${MAX_COREFILE_BYTES} bytes`);
    chunks.push(chunk);
  }
  return decodeText(Buffer.concat(chunks));
}

interface ReaderOptions {
  /**
   * Stands in if no file was named and there is none in the working directory, and at the start for a file
   * without any block. On a reload such a file is more likely half written.
   */
  readonly fallback?: string;
  /** Changes the text before it is parsed. */
  readonly prepare?: (text: string) => string;
}

/** Gives the function that reads the Corefile as it is at that moment. */
export async function corefileReader(
  flags: CorefileFlags,
  { fallback, prepare = (text) => text }: ReaderOptions = {},
): Promise<() => Corefile> {
  const path = flags.text('conf') as string;
  const settings = { defaultPort: flags.integer('dns.port', 1, 0xffff), environment: process.env };
  const isAbsent = !flags.has('conf') && !existsSync(path);
  const fixed = isStandardInput(path) ? await readStandardInput() : isAbsent ? fallback : undefined;
  let isFirst = true;
  return () => {
    const corefile = parseCorefile(prepare(fixed ?? readTextFile(path, MAX_COREFILE_BYTES)), path, settings);
    const standIn = isFirst && corefile.blocks.length + corefile.errors.length === 0 ? fallback : undefined;
    isFirst = false;
    if (standIn === undefined) return isAbsent ? { ...corefile, source: undefined } : corefile;
    const warning = `${path} has no server block, so "whoami" answers every name; add one`;
    return {
      ...parseCorefile(standIn, path, settings),
      warnings: [...corefile.warnings, warning],
      source: undefined,
    };
  };
}

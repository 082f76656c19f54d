import type { Outcome } from '../admin/reports.ts';
import type { Style } from '../tools/common/terminal.ts';

/** Resolves once the text has left, so that the process can exit without cutting a pipe short. */
export function print(text: string, stream: NodeJS.WritableStream = process.stdout): Promise<void> {
  if (stream.listenerCount('error') === 0) stream.on('error', () => undefined);
  return new Promise((resolve) => stream.write(`${text}\n`, () => resolve()));
}

/** Like `print`, and tells whether anyone still reads, so that a long output can end with its pipe. */
export function write(text: string): Promise<boolean> {
  const { stdout } = process;
  if (stdout.listenerCount('error') === 0) stdout.on('error', () => undefined);
  return new Promise((resolve) => stdout.write(text, (error) => resolve(!error)));
}

export function styleOf(outcome: Outcome): Style {
  if (outcome === 'NOERROR') return 'green';
  return outcome === 'NXDOMAIN' || outcome === 'NODATA' ? 'yellow' : 'red';
}

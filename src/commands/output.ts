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

/** Resolves once the text has left, so that the process can exit without cutting a pipe short. */
export function print(text: string, stream: NodeJS.WritableStream = process.stdout): Promise<void> {
  if (stream.listenerCount('error') === 0) stream.on('error', () => undefined);
  return new Promise((resolve) => stream.write(`${text}\n`, () => resolve()));
}

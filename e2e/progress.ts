/** Prints a line with the minutes and seconds since the run began. */
export function say(text: string): void {
  const seconds = Math.round(process.uptime());
  const time = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}`;
  console.log(`${time.padStart(6)}  ${text.trimEnd().replaceAll('\n', '\n        ')}`);
}

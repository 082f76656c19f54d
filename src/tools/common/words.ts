/** `1 query`, `1,200 queries`. */
export function counted(count: number, noun: string, plural = `${noun}s`): string {
  // toLocaleString would page in megabytes of locale data.
  return `${String(count).replace(/\B(?=(\d{3})+$)/g, ',')} ${count === 1 ? noun : plural}`;
}

/** `a, b, c and 4 more`. */
export function someOf(items: readonly string[], most = 3): string {
  const shown = items.slice(0, most).join(', ');
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}

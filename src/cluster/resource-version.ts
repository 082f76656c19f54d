/** Resource versions are etcd's revisions: decimal numbers that may not fit a double. */
export function isOlder(version: string, other: string): boolean {
  return version.length === other.length ? version < other : version.length < other.length;
}

export function isVersion(value: unknown): value is string {
  return typeof value === 'string' && /^\d{1,32}$/.test(value);
}

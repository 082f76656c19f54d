/** Milliseconds by which a timer may be late in a process that is merely busy. */
const USUAL_LATENESS = 100;

/**
 * For how long the process has been kept from what was due. It could neither send nor read a reply in
 * that time, so the time must not count against an upstream.
 */
export function stallSince(dueAt: number, now: number): number {
  return now - dueAt > USUAL_LATENESS ? now - dueAt : 0;
}

import type { Runtime } from '../base/runtime.ts';
import type { Server } from '../server/server.ts';
import { type LowerName, parseLowerName } from '../wire/name.ts';

/** The server that an admin endpoint speaks for. */
export interface AdminContext {
  readonly server: Server;
  readonly runtime: Runtime;
  readonly corefilePath: string;
}

/** Reads a request's text with `parse`. @throws if that gives nothing. */
export function readInput<T>(text: unknown, what: string, parse: (text: string) => T | undefined): T {
  const value = typeof text === 'string' ? parse(text) : undefined;
  if (value === undefined) throw new Error(`${JSON.stringify(text)} is not ${what}`);
  return value;
}

export function readName(text: unknown): LowerName {
  return readInput(text, 'a domain name', parseLowerName);
}

export function readNumber(value: unknown, what: string, min: number, max: number): number {
  if (typeof value === 'number' && value >= min && value <= max) return value;
  throw new Error(`${what} must be from ${min} to ${max}`);
}

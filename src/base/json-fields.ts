import { type Address, parseAddress, unmapped } from './address.ts';

/** Readers for JSON that may hold anything. Each takes an absent or null field as empty. */

export type Fields = Readonly<Record<string, unknown>>;

/** A field holds what the API server would not have accepted. */
export class InvalidFieldError extends Error {
  constructor(field: string, value: unknown, expected: string) {
    const shown = typeof value === 'object' && value !== null ? 'its value' : JSON.stringify(value ?? null);
    super(`${field} must be ${expected}, and ${shown.slice(0, 80)} is not`);
  }
}

export const NONE: readonly never[] = Object.freeze([]);
export const NO_FIELDS: Readonly<Record<string, never>> = Object.freeze({});

const MAX_TEXT_LENGTH = 1024;
/** Ten times what the API server allows in a slice. */
const MAX_ITEMS = 10_000;
const LABEL = /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/;
const OBJECT_NAME = /^[a-z0-9][a-z0-9.-]{0,252}$/;

export function fieldsOf(value: unknown, field: string): Fields {
  if (value === undefined || value === null) return NO_FIELDS;
  if (typeof value === 'object' && !Array.isArray(value)) return value as Fields;
  throw new InvalidFieldError(field, value, 'a map');
}

export function listOf(value: unknown, field: string): readonly unknown[] {
  if (value === undefined || value === null) return NONE;
  if (Array.isArray(value) && value.length <= MAX_ITEMS) return value;
  throw new InvalidFieldError(field, value, `a list of at most ${MAX_ITEMS} items`);
}

export function textOf(value: unknown, field: string): string {
  if (value === undefined || value === null) return '';
  if (typeof value === 'string' && value.length <= MAX_TEXT_LENGTH) return value;
  throw new InvalidFieldError(field, value, `a string of at most ${MAX_TEXT_LENGTH} characters`);
}

export function flagOf(value: unknown, field: string, fallback: boolean): boolean {
  if (value === undefined || value === null) return fallback;
  if (typeof value === 'boolean') return value;
  throw new InvalidFieldError(field, value, 'true or false');
}

/** Whether the text is a label of a host name (RFC 1123), in lower case. */
export function isHostLabel(text: string): boolean {
  return LABEL.test(text);
}

export function labelOf(value: unknown, field: string): string {
  const text = textOf(value, field).toLowerCase();
  if (text === '' || isHostLabel(text)) return text;
  throw new InvalidFieldError(field, value, 'a DNS label');
}

export function objectNameOf(value: unknown, field: string): string {
  const text = textOf(value, field).toLowerCase();
  if (text === '' || OBJECT_NAME.test(text)) return text;
  throw new InvalidFieldError(field, value, 'a name of letters, digits, dashes and dots');
}

export function addressOf(value: unknown, field: string): Address {
  const address = parseAddress(textOf(value, field));
  if (address === undefined) throw new InvalidFieldError(field, value, 'an IP address');
  return unmapped(address);
}

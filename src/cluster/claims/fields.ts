import { parseAddress } from '../../base/address.ts';
import { type Fields, fieldsOf, listOf } from '../../base/json-fields.ts';
import { parseLowerName } from '../../wire/name.ts';
import type { Schema } from '../api/protobuf.ts';

/**
 * Readers for objects that claim host names. A list is kept as one string with a space between its items,
 * which takes a third of the memory of an array.
 */

export interface Claiming {
  /** In seconds since the Unix epoch. */
  readonly created: number;
  /** Absolute names, whose first label may be `*`. */
  readonly hosts: string;
}

const IGNORE_LABEL = 'k8s-gateway.dns/ignore';
const HOST = /^(?:\*\.)?\w[\w.-]*$/;

export const CREATION_TIME: Schema = { 8: ['creationTimestamp', { 1: ['seconds', 'number'] }] };

export const CLAIMING_METADATA: Schema = {
  1: ['name', 'string'],
  3: ['namespace', 'string'],
  6: ['resourceVersion', 'string'],
  11: ['labels', 'map'],
  ...CREATION_TIME,
};

export const itemsOf = (list: string): string[] => (list === '' ? [] : list.split(' '));

const joined = (items: readonly string[]): string => [...new Set(items)].join(' ');

export const mapsOf = (value: unknown, field: string): Fields[] =>
  listOf(value, field).map((item) => fieldsOf(item, field));

/** Not every API checks its names and addresses, so an odd one costs only itself. */
function hostOf(value: unknown): string[] {
  const name = typeof value === 'string' && HOST.test(value) ? parseLowerName(value) : undefined;
  return name ? [name] : [];
}

export const hostsOf = (values: readonly unknown[]): string => joined(values.flatMap(hostOf));

/** Addresses as text, and the absolute host names of load balancers that have none. */
export function targetsOf(values: readonly unknown[]): string {
  return joined(
    values.flatMap((value) => {
      if (typeof value !== 'string') return [];
      if (parseAddress(value) !== undefined) return [value];
      return /^[\d.]*$|^\*/.test(value) ? [] : hostOf(value);
    }),
  );
}

export const isIgnored = (metadata: Fields): boolean =>
  fieldsOf(metadata.labels, 'metadata.labels')[IGNORE_LABEL] === 'true';

export function claimingOf(metadata: Fields, hosts: readonly unknown[]): Claiming {
  const time = metadata.creationTimestamp;
  const seconds = typeof time === 'string' ? Date.parse(time) / 1000 : Number(Object(time).seconds);
  return { created: Math.floor(seconds) || 0, hosts: isIgnored(metadata) ? '' : hostsOf(hosts) };
}

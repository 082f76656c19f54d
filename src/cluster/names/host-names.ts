import { type Address, formatAddress, parseAddress, unmapped } from '../../base/address.ts';
import { MAX_LABEL_SIZE } from '../../wire/constants.ts';
import type { Endpoint } from '../packed-endpoints.ts';

const DASHED_IPV4 = /^\d{1,3}-\d{1,3}-\d{1,3}-\d{1,3}$/;
const DASHED_IPV6 = /^[0-9a-f]{0,4}(?:-[0-9a-f]{0,4}){2,8}$/;

/** `10-1-0-6`, or `2001-db8--6`. A label cannot end in a dash, so `2001:db8::` gains a zero. */
export function dashed(address: Address): string {
  const label = formatAddress(address).replace(/[.:]/g, '-');
  return label.endsWith('-') ? `${label}0` : label;
}

export function addressOfDashed(label: string): Address | undefined {
  if (DASHED_IPV4.test(label)) return parseAddress(label.replaceAll('-', '.'));
  const address = DASHED_IPV6.test(label) ? parseAddress(label.replaceAll('-', ':')) : undefined;
  return address && unmapped(address);
}

/** The label that an endpoint has under its Service. */
export function hostOf({ hostname, pod, address }: Endpoint, usePodNames: boolean): string {
  if (hostname) return hostname;
  const podNameFits = pod !== '' && pod.length <= MAX_LABEL_SIZE && !pod.includes('.');
  return usePodNames && podNameFits ? pod : dashed(address);
}

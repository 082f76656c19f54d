import { networkInterfaces } from 'node:os';
import { type Address, parseAddress } from '../../base/address.ts';

const UNSPECIFIED = /^(?:0\.0\.0\.0|::)$/;

/** Those that are bound or else the machine's, without loopback and link-local ones if others exist. */
export function findLocalAddresses(bound: readonly string[]): Address[] {
  let texts = bound.filter((text) => !UNSPECIFIED.test(text));
  if (texts.length === 0) {
    const all = interfaceAddresses();
    const reachable = all.filter(({ internal, scopeid }) => !internal && !scopeid);
    texts = (reachable.length > 0 ? reachable : all).map(({ address }) => address);
  }
  return [...new Set(texts.flatMap((text) => parseAddress(text) ?? []))];
}

function interfaceAddresses(): { address: string; internal: boolean; scopeid?: number | undefined }[] {
  try {
    return Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  } catch {
    // Some sandboxes refuse the call. The zone then has a name server without an address.
    return [];
  }
}

import { codeOf, messageOf } from '../base/errors.ts';

const CAUSES: Readonly<Record<string, string>> = {
  EADDRINUSE: 'address already in use; stop what holds it, or choose another port or address',
  EACCES: 'permission denied; a port below 1024 needs the capability NET_BIND_SERVICE',
  EADDRNOTAVAIL: 'this machine has no such address; add it to an interface, or choose another',
};

export function bindError(address: string, error: unknown): Error {
  return new Error(`cannot listen on ${address}: ${CAUSES[codeOf(error) ?? ''] ?? messageOf(error)}`, {
    cause: error,
  });
}

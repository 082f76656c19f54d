import type { AskOptions } from '../support/dns-client.ts';

export interface ClientKind extends AskOptions {
  readonly capitals: boolean;
}

const BOTH = [false, true];

/** Every way to ask one question: without EDNS, with it, or with DO; CD; AD; UDP or TCP; either letter case. */
export const CLIENT_KINDS: readonly ClientKind[] = (
  [{ edns: false }, { edns: 1232 }, { edns: 4096, dnssecOk: true }] as const
)
  .flatMap((kind) => BOTH.map((checkingDisabled) => ({ ...kind, checkingDisabled })))
  .flatMap((kind) => BOTH.map((authenticData) => ({ ...kind, authenticData })))
  .flatMap((kind) => BOTH.map((tcp) => ({ ...kind, tcp })))
  .flatMap((kind) => BOTH.map((capitals) => ({ ...kind, capitals })));

export function spelledBy(kind: ClientKind, name: string): string {
  return kind.capitals ? name.toUpperCase() : name;
}

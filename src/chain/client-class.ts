import type { Client } from './query.ts';

/** What the answer table can tell about a client without running the chain. */
export type ClientTraits = Pick<Client, 'address' | 'localAddress' | 'protocol' | 'hasOptions'>;

export type ClientClass = string | number | boolean | undefined;

/** Takes the version keys of the data that a classifier reads. */
export interface ClassReader {
  dependOn(key: string): void;
  readonly explain: undefined;
}

/**
 * Sorts clients into classes that get the same replies. It may read nothing but the Corefile, the traits,
 * and data that it names to `reader`. It must have no effects, since the table calls it too, at other times
 * and for other clients. It is known by its identity, so make it once and not for each query.
 */
export type Classifier<T extends ClientClass = ClientClass> = (
  client: ClientTraits,
  reader: ClassReader,
) => T;

export const byAddress = ({ address }: ClientTraits): Client['address'] => address;
export const byLocalAddress = ({ localAddress }: ClientTraits): Client['address'] => localAddress;
export const byProtocol = ({ protocol }: ClientTraits): Client['protocol'] => protocol;

import type { Directive, Place } from '../corefile/directive.ts';
import type { LowerName } from '../wire/name.ts';

/** The central Corefile in the form in which a relay hands it to nodes. It is JSON. */

/** Raised when a node of the last version would read an offer wrongly. */
export const OFFER_VERSION = 1;
/** Of the whole offer. The relay withholds the directives whose files do not fit. */
export const MAX_OFFER_CHARACTERS: number = 4 << 20;

/** A directive that stayed behind. A query that it might answer goes to the central servers. */
export interface Withheld extends Place {
  /** The directive whose place in the chain it has. */
  readonly name: string;
  readonly zones: readonly LowerName[];
  /** Absent for every type. */
  readonly types?: readonly number[];
  readonly reason: string;
}

export interface OfferedBlock extends Place {
  readonly zones: readonly LowerName[];
  /** The base of its relative paths. */
  readonly root: string;
  /** With imports and environment variables expanded. */
  readonly directives: readonly Directive[];
  readonly withheld: readonly Withheld[];
}

export interface OfferedCorefile {
  readonly blocks: readonly OfferedBlock[];
  /** The text of the data files as they are served, by absolute path. */
  readonly files: Readonly<Record<string, string>>;
  /** Whether some answer may depend on who asks, and how. */
  readonly judgesClient: boolean;
}

/** `absent` says why there is no Corefile to go by. */
export type Offer = (OfferedCorefile | { readonly absent: string }) & {
  /** The lines of the server-wide directives. A node runs them in its own blocks too, even if the rest is absent. */
  readonly serverWide?: readonly Directive[] | undefined;
};

export const formatOffer = (offer: Offer): string => JSON.stringify({ version: OFFER_VERSION, ...offer });

export function parseOffer(text: string): Offer {
  const { version, absent, blocks, files, judgesClient, serverWide } = Object(JSON.parse(text));
  if (version !== OFFER_VERSION) return { absent: 'the relay speaks a version that this node does not know' };
  const offer = absent === undefined ? { blocks, files, judgesClient } : { absent: String(absent) };
  return { ...offer, serverWide };
}

/** What nodes must ask the central servers, in words. */
export function noticesOf(offer: Offer): string[] {
  if ('absent' in offer) return [`nodes ask the central servers for everything, since ${offer.absent}`];
  const lines = offer.blocks
    .flatMap(({ withheld }) => withheld)
    .map(
      ({ file, line, reason }) =>
        `${file}:${line}: nodes leave this line to the central servers, since ${reason}`,
    );
  return [...new Set(lines)];
}

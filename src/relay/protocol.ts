import type { Inquiry } from '../chain/findings.ts';
import { KINDS, type Kind } from '../cluster/kinds.ts';
import { type ClusterObject, isVersion, type ObjectName, type Pod } from '../cluster/objects.ts';

/** What relay and node say to each other. docs/relay.md has the requests, and `FeedMessage` the messages. */

export const AUDIENCE = 'truename';
export const FEED_PATH = '/v1/feed';
/** Followed by `/NAMESPACE/SERVICE`. */
export const SLICES_PATH = '/v1/slices';
export const READY_PATH = '/v1/ready';
export const PODS_PATH = '/v1/pods';
export const QUERY_PATH = '/v1/query';
/** Takes a node's reply to an inquiry. */
export const FINDINGS_PATH = '/v1/findings';
/** For the other relays. */
export const INQUIRY_PATH = '/v1/inquiry';
/** Asks for the central Corefile, with the digest of the one that the node has. A relay that is too old ignores it. */
export const OFFER_HEADER = 'truename-corefile';
export const HEARTBEAT_INTERVAL = 2000;

/** What every relay watches, and every node follows. */
export const BASE_KINDS: readonly Kind[] = ['namespaces', 'services', 'endpointslices'];

/** A run of the old packed endpoints, as start and length, or new text. */
export type PatchPart = readonly [start: number, length: number] | string;

export interface SlicePatch extends ClusterObject {
  /** The version of the slice that it applies to. */
  readonly base: string;
  readonly triggeredAt: number;
  readonly parts: readonly PatchPart[];
}

/** How far one copy of a kind has come. */
export interface Position {
  /** The API server's resource version, so it means the same on every relay. */
  readonly version: string;
  /** Equal digests mean equal objects. */
  readonly digest: number;
}

export type FeedMessage =
  | readonly ['put', Kind, ClusterObject]
  | readonly ['patch', 'endpointslices', SlicePatch]
  | readonly ['remove', Kind, ObjectName, version: string]
  /** What follows up to `commit` takes effect together. It starts from nothing, or from version `from`. */
  | readonly ['begin', Kind, version: string, from: string | null]
  /** With `savedAge`, the relay has the objects from its saved state, and they are so many milliseconds old. */
  | readonly ['commit', Kind, digest: number, savedAge?: number]
  /** A piece of the central Corefile. It is empty if the node has that already. */
  | readonly ['offer', 'corefile', digest: string, piece: string, isLast: boolean]
  /** An operator's question. The node replies at some time within `spread` milliseconds. */
  | readonly ['inquiry', 'findings', id: string, Inquiry, spread: number]
  /** All pods of the node that the token names. */
  | readonly ['pods', 'pods', readonly Pod[], version: string]
  /** Where everything sent so far leads, and how many milliseconds ago the relay knew that to be current. */
  | readonly ['state', Kind, Position, age: number, isSaved?: true];

/** The wanted kinds, each with the node's position if it has one. */
export type Subscription = ReadonlyMap<Kind, Position | undefined>;

export function formatSubscription(subscription: Subscription): Record<string, string> {
  return Object.fromEntries(
    [...subscription].map(([kind, position]) => [
      kind,
      position ? `${position.version}.${position.digest}` : 'all',
    ]),
  );
}

/** @throws Refusal */
export function parseSubscription(query: URLSearchParams): Subscription {
  const subscription = new Map<Kind, Position | undefined>();
  for (const [name, value] of query) {
    const kind = KINDS.find((known) => known === name);
    const [, version, digest] = /^(\d+)\.(\d{1,10})$/.exec(value) ?? [];
    if (!kind)
      throw new Refusal(400, `the relay does not know the kind ${JSON.stringify(name.slice(0, 64))}`);
    if (value !== 'all' && !isVersion(version))
      throw new Refusal(400, `the position in ${kind} is malformed`);
    subscription.set(kind, version ? { version, digest: Number(digest) } : undefined);
  }
  if (subscription.size === 0) throw new Refusal(400, 'the subscription names no kind');
  return subscription;
}

/** A request that the relay turns down. The message goes to the node, and so into its log. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

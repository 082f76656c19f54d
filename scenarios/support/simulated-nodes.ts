import type { IncomingMessage } from 'node:http';
import { Agent, get } from 'node:https';
import { createSecureContext } from 'node:tls';
import { BackOff } from '../../src/base/back-off.ts';
import { decodeFrame, FrameSplitter } from '../../src/base/json-frames.ts';
import { secureRandom } from '../../src/base/random.ts';
import type { Kind } from '../../src/cluster/kinds.ts';
import type { FeedMessage } from '../../src/relay/protocol.ts';
import { FEED_PATH, formatSubscription, OFFER_HEADER, type Position } from '../../src/relay/protocol.ts';
import { FIRST_RETRY, LONGEST_RETRY } from '../../src/relay/relay-feed.ts';
import { releaseLater } from '../../test/lab/resources.ts';

const KINDS: readonly Kind[] = ['namespaces', 'services', 'endpointslices'];

/** What one frame says, and when it reached each node. */
export interface Frame {
  /** Those of the slices that it patches. */
  readonly versions: readonly string[];
  /** The digest of the Corefile that it completes. */
  readonly offer: string | undefined;
  readonly positions: readonly (readonly [Kind, Position])[];
  readonly arrivals: number[];
}

/**
 * Thousands of nodes in one process. Each has its own token and TLS connection, backs off and resumes as a
 * server does, and reads every byte. They keep no objects, and a frame that all of them get is decoded once.
 */
export class SimulatedNodes {
  readonly frames = new Map<string, Frame>();
  bytes = 0;
  /** Nodes whose feed has reached a heartbeat, which comes only after snapshots and backlog. */
  following = 0;
  readonly #url: string;
  readonly #agent: Agent;
  readonly #random = secureRandom();
  #added = 0;
  #closed = false;

  constructor(url: string, ca: string) {
    this.#url = url;
    this.#agent = new Agent({
      secureContext: createSecureContext({ ca }),
      keepAlive: true,
      maxCachedSessions: 0,
      maxFreeSockets: 10_000,
    });
    releaseLater(() => {
      this.#closed = true;
      this.#agent.destroy();
    });
  }

  /** A stuck node opens its feed and never reads it. */
  add(token: string, isStuck = false): void {
    const subscription = new Map<Kind, Position | undefined>(KINDS.map((kind) => [kind, undefined]));
    const retries = new BackOff(this.#random, FIRST_RETRY, LONGEST_RETRY);
    // The relay bounds the unproven connections of one address, and real nodes have one each.
    const index = this.#added++;
    const localAddress = `127.1.${Math.floor(index / 250)}.${1 + (index % 250)}`;
    const connect = (): void => {
      if (this.#closed) return;
      const url = `${this.#url}${FEED_PATH}?${new URLSearchParams(formatSubscription(subscription))}`;
      get(url, {
        agent: this.#agent,
        localAddress,
        headers: { authorization: `Bearer ${token}`, [OFFER_HEADER]: 'none' },
      })
        .on('error', () => {})
        .on('close', () => setTimeout(connect, retries.next()).unref())
        .on('response', (response) => {
          response.on('error', () => {});
          if (response.statusCode !== 200) response.resume();
          else if (!isStuck) this.#read(response, subscription, retries);
        });
    };
    connect();
  }

  #read(response: IncomingMessage, subscription: Map<Kind, Position | undefined>, retries: BackOff): void {
    const splitter = new FrameSplitter();
    let isFollowing = false;
    response.on('close', () => {
      if (isFollowing) this.following--;
    });
    response.on('data', (piece: Buffer) => {
      this.bytes += piece.length;
      for (const body of splitter.bodiesIn(piece)) {
        const { versions, offer, positions, arrivals } = this.#frameOf(body);
        if (versions.length > 0 || offer) arrivals.push(performance.now());
        for (const [kind, position] of positions) subscription.set(kind, position);
        if (isFollowing || positions.length === 0) continue;
        isFollowing = true;
        this.following++;
        retries.reset();
      }
    });
  }

  #frameOf(body: Buffer): Frame {
    // Deflated data is close to random, so its length and its end tell frames apart.
    const key = `${body.length} ${body.toString('latin1', Math.max(0, body.length - 128))}`;
    let frame = this.frames.get(key);
    if (!frame) {
      const messages = decodeFrame<FeedMessage>(body);
      frame = {
        versions: messages.flatMap((message) => (message[0] === 'patch' ? message[2].version : [])),
        offer: messages.flatMap((message) => (message[0] === 'offer' && message[4] ? message[2] : [])).at(-1),
        positions: messages.flatMap((message) =>
          message[0] === 'state' ? [[message[1], message[2]] as const] : [],
        ),
        arrivals: [],
      };
      this.frames.set(key, frame);
    }
    return frame;
  }
}

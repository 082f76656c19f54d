import { createHash } from 'node:crypto';
import { messageOf } from '../base/errors.ts';
import type { Fields } from '../base/json-fields.ts';
import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import type { StateFile } from '../base/saved-state.ts';
import { TokenBucket } from '../base/token-bucket.ts';
import type { ApiClient } from '../cluster/api/api-client.ts';
import { RequestLimits } from '../cluster/api/request-limits.ts';
import { AUDIENCE, Refusal } from './protocol.ts';

const REVIEW_LIMITS = { qps: 300, burst: 100, maxInflight: 16 } as const;
/** For addresses that have sent a forged token, so that a flood of those leaves the rest to real nodes. */
const SUSPECT_REVIEWS_PER_SECOND = 5;
const SUSPECT_BURST = 20;
const SUSPECT_FOR = 60_000;
/** A token dies with its pod, so one in use is reviewed again after one to two of these. */
export const REVIEW_LIFE = 300_000;
const RETRY_AFTER_FAILURE = 30_000;
/** Of reviews, and of suspects. The oldest make room. */
const MAX_REMEMBERED = 32_768;
const NODE_NAME_EXTRA = 'authentication.kubernetes.io/node-name';

export interface NodeIdentity {
  /** The node of the pod that the token is bound to. Empty if there is none. */
  readonly node: string;
  /** When to authenticate again, in milliseconds since the Unix epoch. */
  readonly validUntil: number;
}

interface Accepted extends NodeIdentity {
  readonly expiresAt: number;
}

function remember<T>(map: Map<string, T>, key: string, value: T): void {
  map.delete(key);
  if (map.size >= MAX_REMEMBERED) map.delete(map.keys().next().value as string);
  map.set(key, value);
}

function busy(): never {
  throw new Refusal(429, 'too many tokens wait for their review');
}

function claimsOf(token: string): Fields {
  try {
    return Object(JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString()));
  } catch {
    throw new Refusal(401, 'a service-account token is needed');
  }
}

/** Lets in the service accounts that are allowed, on the API server's word. */
export class Authenticator {
  readonly #client: ApiClient;
  readonly #runtime: Runtime;
  readonly #signal: AbortSignal;
  readonly #allowed: ReadonlySet<unknown>;
  readonly #limits: RequestLimits;
  readonly #suspectReviews: TokenBucket;
  readonly #suspectedAt = new Map<string, number>();
  /** By the token's hash. */
  readonly #accepted = new Map<string, Accepted>();
  readonly #file: StateFile<Accepted> | undefined;
  readonly #reviewing = new Map<string, Promise<NodeIdentity>>();
  readonly #reviews: Family<Cell>;

  /** Each of `accounts` is `NAMESPACE/NAME`. */
  constructor(client: ApiClient, accounts: readonly string[], runtime: Runtime, signal: AbortSignal) {
    this.#client = client;
    this.#runtime = runtime;
    this.#signal = signal;
    this.#allowed = new Set(accounts.map((account) => `system:serviceaccount:${account.replace('/', ':')}`));
    this.#file = runtime.state?.open('tokens', '', client.cluster);
    this.#limits = new RequestLimits(runtime.clock, REVIEW_LIMITS);
    this.#suspectReviews = new TokenBucket(runtime.clock, SUSPECT_REVIEWS_PER_SECOND, SUSPECT_BURST);
    this.#reviews = runtime.metrics.counter({
      name: 'truename_relay_token_reviews_total',
      help: 'TokenReviews sent to the API server, by result.',
      labels: ['result'],
    });
  }

  /** Takes over the tokens that this pod's last process had accepted, and saves them from now on. */
  async restore(): Promise<void> {
    const { clock } = this.#runtime;
    const accepted = this.#accepted;
    for (const [key, identity] of (await this.#file?.read('own'))?.entries() ?? [])
      remember(accepted, key, identity);
    this.#file?.replace({
      entries: () => [...accepted].filter(([, { expiresAt }]) => expiresAt > clock.wallTime()),
      note: () => null,
    });
  }

  /** @throws Refusal: 401 or 403 if the token is no good, 429 or 503 if that cannot be told now. */
  async authenticate(token: string, address: string): Promise<NodeIdentity> {
    const now = this.#runtime.clock.wallTime();
    const expiresAt = this.#screen(token, now);
    const key = createHash('sha256').update(token).digest('base64');
    const known = this.#accepted.get(key);
    if (known && now < known.validUntil) return known;
    let review = this.#reviewing.get(key);
    if (!review) {
      review = this.#review(token, key, expiresAt, address).finally(() => this.#reviewing.delete(key));
      this.#reviewing.set(key, review);
    }
    return review;
  }

  /** The token's own claims are unproven, but they are enough to refuse it without a request. */
  #screen(token: string, now: number): number {
    const { aud, sub, exp } = claimsOf(token);
    if (![aud].flat().includes(AUDIENCE))
      throw new Refusal(401, `the token's audience must be "${AUDIENCE}"`);
    if (typeof exp !== 'number' || exp * 1000 <= now) throw new Refusal(401, 'the token has expired');
    if (!this.#allowed.has(sub)) throw new Refusal(403, 'the service account is not named by --allow');
    return exp * 1000;
  }

  async #review(token: string, key: string, expiresAt: number, address: string): Promise<NodeIdentity> {
    const { clock, random } = this.#runtime;
    const accept = (node: string, life: number): NodeIdentity => {
      const identity = {
        node,
        expiresAt,
        validUntil: Math.min(expiresAt, clock.wallTime() + life + random.below(life)),
      };
      remember(this.#accepted, key, identity);
      this.#file?.set(key, identity);
      return identity;
    };
    // A token that was accepted is never held back here, or rejected ones could put off its revocation.
    if (!this.#accepted.has(key) && this.#isSuspect(address) && !this.#suspectReviews.tryTake()) busy();
    let status: Fields;
    try {
      status = await this.#ask(token);
    } catch (error) {
      // While the API server is away, a token that it accepted before holds until it expires.
      const known = this.#accepted.get(key);
      if (known) return accept(known.node, RETRY_AFTER_FAILURE);
      throw error;
    }
    const { username, extra } = Object(status.user) as Fields;
    // An authenticator that knows nothing of audiences accepts a token without naming any.
    const isForUs = [status.audiences].flat().includes(AUDIENCE);
    const isAccepted = status.authenticated === true && isForUs && this.#allowed.has(username);
    this.#reviews.with(isAccepted ? 'accepted' : 'rejected').value++;
    if (isAccepted) return accept(String(Object(extra)[NODE_NAME_EXTRA]?.[0] ?? ''), REVIEW_LIFE);
    if (this.#accepted.delete(key)) this.#file?.set(key, null);
    remember(this.#suspectedAt, address, clock.now());
    throw new Refusal(401, 'the API server does not accept the token');
  }

  #isSuspect(address: string): boolean {
    const suspectedAt = this.#suspectedAt.get(address) ?? Number.NEGATIVE_INFINITY;
    return this.#runtime.clock.now() - suspectedAt < SUSPECT_FOR;
  }

  async #ask(token: string): Promise<Fields> {
    await this.#limits.enter(this.#signal).catch(busy);
    try {
      const review = await this.#client.json({
        method: 'POST',
        path: '/apis/authentication.k8s.io/v1/tokenreviews',
        body: {
          apiVersion: 'authentication.k8s.io/v1',
          kind: 'TokenReview',
          spec: { token, audiences: [AUDIENCE] },
        },
        signal: this.#signal,
        patience: 5000,
        maxBytes: 1 << 20,
      });
      return Object(review.status);
    } catch (error) {
      this.#reviews.with('error').value++;
      throw new Refusal(503, `the relay cannot review tokens: ${messageOf(error)}`);
    } finally {
      this.#limits.leave();
    }
  }
}

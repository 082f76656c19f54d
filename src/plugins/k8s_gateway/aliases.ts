import { promises as dns } from 'node:dns';
import { type Address, parseAddress } from '../../base/address.ts';
import type { Clock } from '../../base/clock.ts';
import { codeOf } from '../../base/errors.ts';
import { andThen } from '../../chain/maybe-async.ts';
import { askInstead, type Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Handler, Trail } from '../../chain/trail.ts';
import { Rcode } from '../../wire/constants.ts';
import type { LowerName } from '../../wire/name.ts';
import { PLUGIN } from './options.ts';

/** In seconds. The system's resolver does not tell a TTL. */
const SYSTEM_TTL = 5;
const MAX_SYSTEM_NAMES = 256;

/** Undefined if the name could not be resolved. */
export type Resolved = { readonly addresses: readonly Address[]; readonly ttl: number } | undefined;

const NOTHING: Resolved = { addresses: [], ttl: SYSTEM_TTL };

/** No block took the name, or none of its directives did, or only this one for lack of another. */
function isUnserved({ plugin, rcode, error }: Reply): boolean {
  if (plugin === PLUGIN) return rcode === Rcode.NXDOMAIN;
  return plugin === '' && (rcode === Rcode.REFUSED || error === 'no next plugin found');
}

/** Resolves the host names of load balancers. */
export class Aliases {
  readonly #clock: Clock;
  readonly #system = new Map<LowerName, { readonly result: Promise<Resolved>; expiresAt: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Through the whole server. If no directive there resolves outside names, as the process itself would. */
  resolve(alias: LowerName, query: Query, trail: Trail, next: Handler): Resolved | Promise<Resolved> {
    // A load balancer may go by the very name that it serves, or by one under its wildcard. Only the outside knows that.
    const pending =
      alias === query.name ? next(query, trail) : trail.lookUp(askInstead(query, alias), 'quiet');
    return andThen(pending, (reply) => {
      const { rcode, answer, truncated } = reply;
      if (isUnserved(reply)) return trail.viewer?.bars(alias) ? NOTHING : this.#askSystem(alias, trail);
      if (truncated || (rcode !== Rcode.NOERROR && rcode !== Rcode.NXDOMAIN)) return undefined;
      return {
        addresses: answer.filter(({ type }) => type === query.type).map(({ data }) => data),
        ttl: answer.reduce((least, { ttl }) => Math.min(least, ttl), Infinity),
      };
    });
  }

  #askSystem(alias: LowerName, trail: Trail): Promise<Resolved> | undefined {
    const now = this.#clock.now();
    trail.doNotStore();
    trail.explain?.(PLUGIN, `no directive resolves ${alias}, so the system's resolver is asked`);
    for (const [name, { expiresAt }] of this.#system) if (expiresAt <= now) this.#system.delete(name);
    const known = this.#system.get(alias);
    if (known || this.#system.size >= MAX_SYSTEM_NAMES) return known?.result;
    const entry = { result: lookUpInSystem(alias), expiresAt: Infinity };
    this.#system.set(alias, entry);
    void entry.result.then(() => (entry.expiresAt = this.#clock.now() + SYSTEM_TTL * 1000));
    return entry.result;
  }
}

async function lookUpInSystem(alias: LowerName): Promise<Resolved> {
  try {
    // With the final dot, it would not be found in /etc/hosts.
    const found = await dns.lookup(alias.slice(0, -1), { all: true });
    return { addresses: found.flatMap(({ address }) => parseAddress(address) ?? []), ttl: SYSTEM_TTL };
  } catch (error) {
    return codeOf(error) === 'ENOTFOUND' ? NOTHING : undefined;
  }
}

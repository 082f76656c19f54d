import type { Classifier } from '../../chain/client-class.ts';
import { isWithin, type LowerName, parentOf, ROOT } from '../../wire/name.ts';
import type { Home, StandingAt } from './clients.ts';
import type { ZoneLine } from './options.ts';

export const PERMITTED = -1;

/** The index of the line that forbids a name, or `PERMITTED`. Undefined for an unknown client. */
export type Ruling = number | undefined;

/** The lines about all names whose closest listed zone is the same. */
export interface ZoneRules {
  /** Those of `allow` that cover the names. */
  readonly allowing: readonly ZoneLine[];
  verdictFor(home: Home): number;
  /** Undefined if no namespace can be forbidden these names. */
  readonly classifier: Classifier<Ruling> | undefined;
}

/** Who may ask for which outside names. */
export class OutsideRules {
  /** Those of `deny`, and then those of `allow`. */
  readonly lines: readonly ZoneLine[];
  readonly #allow: readonly ZoneLine[];
  readonly #deny: readonly ZoneLine[];
  readonly #standingAt: StandingAt;
  /** Has every listed zone and the root. The rules are worked out on demand. */
  readonly #byZone = new Map<LowerName, ZoneRules | undefined>([[ROOT, undefined]]);

  constructor(allow: readonly ZoneLine[], deny: readonly ZoneLine[], standingAt: StandingAt) {
    this.lines = [...deny, ...allow];
    this.#allow = allow;
    this.#deny = deny;
    this.#standingAt = standingAt;
    for (const { zones } of this.lines) for (const zone of zones) this.#byZone.set(zone, undefined);
  }

  isDenial(verdict: number): boolean {
    return verdict !== PERMITTED && verdict < this.#deny.length;
  }

  rulesFor(name: LowerName): ZoneRules {
    let zone = name;
    while (!this.#byZone.has(zone)) zone = parentOf(zone);
    const rules = this.#byZone.get(zone) ?? this.#rulesOf(zone);
    this.#byZone.set(zone, rules);
    return rules;
  }

  #rulesOf(zone: LowerName): ZoneRules {
    const covers = ({ zones }: ZoneLine): boolean => zones.some((outer) => isWithin(zone, outer));
    const denying = this.#deny.filter(covers);
    const allowing = this.#allow.filter(covers);
    const allowed = new Set(allowing.map(({ subject }) => subject.text));
    const isOpen =
      denying.length === 0 &&
      (allowed.has('*') || this.#allow.every(({ subject }) => allowed.has(subject.text)));
    const verdictFor = ({ name, object }: Home): number => {
      const isAbout = ({ subject }: ZoneLine): boolean => subject.takes(name, object);
      const line = denying.find(isAbout) ?? (allowing.some(isAbout) ? undefined : this.#allow.find(isAbout));
      return line ? this.lines.indexOf(line) : PERMITTED;
    };
    const classifier: Classifier<Ruling> = ({ address }, reader) => {
      const standing = this.#standingAt(address, reader);
      if (standing === 'unknown') return undefined;
      return standing === 'exempt' ? PERMITTED : verdictFor(standing);
    };
    return { allowing, verdictFor, classifier: isOpen ? undefined : classifier };
  }
}

import type { ResourceRecord, Sections } from '../wire/message.ts';
import type { Classifier, ClientClass } from './client-class.ts';
import type { Observer } from './exchange.ts';

/** Whoever owns a zone's serial number, which changes more often than any one answer. */
export interface SerialSource {
  readonly serial: number;
}

/** What a `Trail` has gathered. Plugins write it through the trail; the server and the table read it. */
export class Dependencies {
  /** Someone said what the reply depends on. */
  declared = false;
  /** Someone said that it must not be stored, which outweighs everything else. */
  forbidden = false;
  /** Pairs of a version counter's slot and its value when it was read. */
  readonly versions: number[] = [];
  /** The reply holds only for clients of these classes. */
  classes: Map<Classifier, ClientClass> | undefined = undefined;
  expiresAt = Number.POSITIVE_INFINITY;
  /** Records whose TTLs run out at `expiresAt`. */
  countdown: Sections | undefined = undefined;
  /** The next moment at which any TTL that was counting down drops by one. */
  nextTick = Number.POSITIVE_INFINITY;
  soa: ResourceRecord | undefined = undefined;
  serialSource: SerialSource | undefined = undefined;
  shuffleAddresses = false;
  maxUdpSize = 0xffff;
  readonly observers: Observer[] = [];

  get storable(): boolean {
    return this.declared && !this.forbidden;
  }
}

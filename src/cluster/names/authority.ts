import { makeReply, type Reply } from '../../chain/reply.ts';
import type { SerialSource, Trail } from '../../chain/trail.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import type { LowerName } from '../../wire/name.ts';
import { makeRecord, soaData } from '../../wire/records.ts';
import { PLUGIN } from './lookup-result.ts';
import { inZone } from './name-parts.ts';

const MAX_SOA_TTL = 300;

/** Who speaks for a zone. The names are labels, to which the zone is added. */
interface ZoneIdentity {
  readonly plugin: string;
  readonly primary: string;
  readonly mailbox: string;
}

const CLUSTER_IDENTITY: ZoneIdentity = { plugin: PLUGIN, primary: 'ns.dns', mailbox: 'hostmaster' };

interface Prepared {
  readonly serial: number;
  readonly soa: ResourceRecord;
  readonly noData: Reply;
  readonly noName: Reply;
}

/** A zone's SOA and the denials that carry it. Most queries are denied, so they are made once per serial. */
export class Authority {
  readonly #zone: LowerName;
  readonly #ttl: number;
  readonly #source: SerialSource;
  readonly #identity: ZoneIdentity;
  #prepared: Prepared | undefined;
  #brief: Authority | undefined;

  constructor(zone: LowerName, ttl: number, source: SerialSource, identity: ZoneIdentity = CLUSTER_IDENTITY) {
    this.#identity = identity;
    this.#zone = zone;
    this.#ttl = ttl;
    this.#source = source;
  }

  get plugin(): string {
    return this.#identity.plugin;
  }

  /** The same with a TTL of at most 1, for unconfirmed denials. They are most of the replies to a flood. */
  get brief(): Authority {
    this.#brief ??= new Authority(this.#zone, Math.min(this.#ttl, 1), this.#source, this.#identity);
    return this.#brief;
  }

  /** With a trail, the record follows the serial for as long as the reply is stored. */
  soa(trail?: Trail): ResourceRecord {
    return this.#current(trail).soa;
  }

  denial(nameExists: boolean, trail: Trail): Reply {
    const { noData, noName } = this.#current(trail);
    return nameExists ? noData : noName;
  }

  #current(trail: Trail | undefined): Prepared {
    const { serial } = this.#source;
    if (this.#prepared?.serial !== serial) this.#prepared = this.#prepare(serial);
    trail?.followSerial(this.#prepared.soa, this.#source);
    return this.#prepared;
  }

  #prepare(serial: number): Prepared {
    const zone = this.#zone;
    const { plugin, primary, mailbox } = this.#identity;
    const names = { primary: inZone(primary, zone), mailbox: inZone(mailbox, zone) };
    const data = soaData({
      ...names,
      serial,
      refresh: 7200,
      retry: 1800,
      expire: 86_400,
      minimum: this.#ttl,
    });
    const soa = makeRecord(zone, RecordType.SOA, Math.min(this.#ttl, MAX_SOA_TTL), data);
    const denial = (rcode: number): Reply =>
      makeReply(plugin, { rcode, authoritative: true, authority: [soa] });
    return { serial, soa, noData: denial(Rcode.NOERROR), noName: denial(Rcode.NXDOMAIN) };
  }
}

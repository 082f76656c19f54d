import { ExpressionError, Measure } from '../values.ts';

const MAX_KEPT_ZONES = 64;

export class TimeZone extends Measure {
  readonly type = 'timezone';
  readonly amount: bigint;
  readonly #name: string;
  /** Gives the seconds east of UTC at a Unix time. */
  readonly offsetAt: (seconds: number) => number;

  constructor(name: string, offsetAt: TimeZone['offsetAt']) {
    super();
    this.#name = name;
    this.offsetAt = offsetAt;
    this.amount = BigInt(`0x0${Buffer.from(name).toString('hex')}`);
  }

  /** The Unix time at which a clock here shows `wall`, itself in seconds since 1970. */
  secondsOf(wall: number): number {
    const guess = wall - this.offsetAt(wall);
    return wall - this.offsetAt(guess);
  }

  toString(): string {
    return this.#name;
  }
}

export const fixedZone = (name: string, offset: number): TimeZone => new TimeZone(name, () => offset);

export const UTC: TimeZone = fixedZone('UTC', 0);
export const LOCAL: TimeZone = new TimeZone(
  'Local',
  (seconds) => -60 * new Date(seconds * 1000).getTimezoneOffset() || 0,
);

const zones = new Map<string, TimeZone>([
  ['', UTC],
  ['UTC', UTC],
  ['Local', LOCAL],
]);

function offsetsOf(timeZone: string): TimeZone['offsetAt'] {
  const format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  // Every query asks about the present, and formatting is slow.
  let latest = { minute: Number.NaN, offset: 0 };
  return (seconds) => {
    const minute = Math.floor(seconds / 60);
    if (minute !== latest.minute) {
      const [, sign, ...parts] = /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(format.format(seconds * 1000)) ?? [];
      const [hours = 0, minutes = 0, rest = 0] = parts.map((part) => Number(part ?? 0));
      latest = { minute, offset: (sign === '-' ? -1 : 1) * (hours * 3600 + minutes * 60 + rest) };
    }
    return latest.offset;
  };
}

export function zoneNamed(name: string): TimeZone {
  try {
    const zone = zones.get(name) ?? new TimeZone(name, offsetsOf(name));
    if (zones.size < MAX_KEPT_ZONES) zones.set(name, zone);
    return zone;
  } catch {
    throw new ExpressionError(`${JSON.stringify(name)} is no time zone`);
  }
}

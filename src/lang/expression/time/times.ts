import { ExpressionError, int64, Measure, type Value } from '../values.ts';
import { formatWallTime, MONTHS, parseWallTime, type WallTime, WEEKDAYS } from './layouts.ts';
import { fixedZone, LOCAL, type TimeZone, UTC } from './zones.ts';

/** In nanoseconds. */
export const SECOND = 1_000_000_000n;
/** Of the seconds since 1970, a `Date` holds a little more than this. */
const MAX_SECONDS = 8e12;

/** The remainder, which is never negative. */
export const modulo = (value: bigint, unit: bigint): bigint => ((value % unit) + unit) % unit;

function decimal(amount: bigint, unit: bigint): string {
  const fraction = String(unit + (amount % unit)).slice(1);
  return `${amount / unit}${`.${fraction}`.replace(/\.?0*$/, '')}`;
}

export class Duration extends Measure {
  readonly type = 'duration';
  /** Nanoseconds. */
  readonly amount: bigint;

  constructor(amount: bigint) {
    super();
    this.amount = int64(amount);
  }

  toString(): string {
    const size = this.amount < 0n ? -this.amount : this.amount;
    const sign = this.amount < 0n ? '-' : '';
    if (size > 0n && size < SECOND) {
      const [unit, name] =
        size < 1000n ? [1n, 'ns'] : size < 1_000_000n ? [1000n, '\u00b5s'] : [1_000_000n, 'ms'];
      return sign + decimal(size, unit) + name;
    }
    const minutes = size / (60n * SECOND);
    const larger = minutes >= 60n ? `${minutes / 60n}h${minutes % 60n}m` : minutes > 0n ? `${minutes}m` : '';
    return `${sign}${larger}${decimal(size % (60n * SECOND), SECOND)}s`;
  }
}

/** As in Go, a month or a weekday is no `int` until it is converted. */
export class CalendarName extends Measure {
  readonly type: 'month' | 'weekday';
  readonly amount: bigint;

  constructor(type: CalendarName['type'], time: WallTime) {
    super();
    this.type = type;
    this.amount = BigInt(time[type]);
  }

  toString(): string {
    return (
      this.type === 'month' ? MONTHS[Number(this.amount) - 1] : WEEKDAYS[Number(this.amount)]
    ) as string;
  }
}

export class Time extends Measure {
  readonly type = 'time';
  /** Nanoseconds since the Unix epoch. */
  readonly amount: bigint;
  readonly zone: TimeZone;

  /** What is out of range carries over, as the 32nd of one month is a day of the next. */
  static at({ year, month, day, hour, minute, second, nanosecond }: WallTime, zone: TimeZone): Time {
    const wall = new Date(0).setUTCFullYear(year, month - 1, day) / 1000 + hour * 3600 + minute * 60 + second;
    return new Time(BigInt(zone.secondsOf(inRange(wall))) * SECOND + BigInt(nanosecond), zone);
  }

  constructor(amount: bigint, zone: TimeZone) {
    super();
    this.amount = amount;
    this.zone = zone;
  }

  get seconds(): number {
    return inRange(Number((this.amount - modulo(this.amount, SECOND)) / SECOND));
  }

  get wall(): WallTime {
    const offset = this.zone.offsetAt(this.seconds);
    const date = new Date((this.seconds + offset) * 1000);
    const name = this.zone === LOCAL && offset === 0 ? 'UTC' : String(this.zone);
    return {
      year: date.getUTCFullYear(),
      month: date.getUTCMonth() + 1,
      day: date.getUTCDate(),
      hour: date.getUTCHours(),
      minute: date.getUTCMinutes(),
      second: date.getUTCSeconds(),
      nanosecond: Number(modulo(this.amount, SECOND)),
      weekday: date.getUTCDay(),
      offset,
      ...(/^[A-Z]+$/.test(name) && { zone: name }),
    };
  }

  toString(): string {
    return formatWallTime(this.wall, '2006-01-02 15:04:05.999999999 -0700 MST');
  }
}

function inRange(seconds: number): number {
  if (Math.abs(seconds) < MAX_SECONDS) return seconds;
  throw new ExpressionError('the time is out of range');
}

export function parseTime(text: string, layout: string, zone: TimeZone): Time | undefined {
  const wall = parseWallTime(text, layout);
  if (!wall) return undefined;
  const asRead = Time.at(wall, UTC).wall;
  if ((['month', 'day', 'hour', 'minute'] as const).some((field) => asRead[field] !== wall[field]))
    return undefined;
  // As in Go, an abbreviation that means nothing there counts as UTC.
  const isOwn =
    wall.offset === undefined &&
    (wall.zone === undefined || (zone !== UTC && !/^(?:UTC|GMT)$/.test(wall.zone)));
  return Time.at(
    wall,
    isOwn ? zone : wall.offset || wall.zone ? fixedZone(wall.zone ?? '', wall.offset ?? 0) : UTC,
  );
}

/** Undefined unless an operand is a time or a duration. @throws ExpressionError */
export function timeArithmetic(operator: '+' | '-' | '*', left: Value, right: Value): Value | undefined {
  if (!(left instanceof Measure || right instanceof Measure)) return undefined;
  const sign = operator === '-' ? -1n : 1n;
  if (operator === '*') {
    const [duration, factor] = left instanceof Duration ? [left, right] : [right, left];
    if (duration instanceof Duration && typeof factor === 'number') return Number(duration.amount) * factor;
    const times = factor instanceof Duration ? factor.amount : factor;
    if (duration instanceof Duration && typeof times === 'bigint')
      return new Duration(duration.amount * times);
  } else if (right instanceof Duration) {
    if (left instanceof Time) return new Time(left.amount + sign * right.amount, left.zone);
    if (left instanceof Duration) return new Duration(left.amount + sign * right.amount);
  } else if (right instanceof Time) {
    if (left instanceof Time && operator === '-') return new Duration(left.amount - right.amount);
    if (left instanceof Duration && operator === '+') return new Time(left.amount + right.amount, right.zone);
  }
  throw new ExpressionError(`${operator} cannot take these times or durations`);
}

import { parseDuration } from '../../../base/duration.ts';
import type { Callable } from '../term.ts';
import { asInt, asString, compare, ExpressionError, equal, type Value, wrongType } from '../values.ts';
import { formatWallTime, type WallTime } from './layouts.ts';
import { CalendarName, Duration, modulo, parseTime, SECOND, Time } from './times.ts';
import { LOCAL, TimeZone, UTC, zoneNamed } from './zones.ts';

/** Go counts from the year 1, and so do `Truncate` and `Round`. */
const ZERO_TIME = -62_135_596_800n * SECOND;

const USUAL_LAYOUTS = [
  '2006-01-02',
  '15:04:05',
  '2006-01-02 15:04:05',
  '2006-01-02T15:04:05Z07:00',
  '02 Jan 06 15:04 MST',
  'Monday, 02-Jan-06 15:04:05 MST',
  'Mon, 02 Jan 2006 15:04:05 MST',
];

function as<T>(kind: abstract new (...parts: never[]) => T, value: Value | undefined, name: string): T {
  if (value instanceof kind) return value;
  throw wrongType(value, name);
}

const asTime = (value: Value | undefined): Time => as(Time, value, 'time');
const asDuration = (value: Value | undefined): Duration => as(Duration, value, 'duration');
export const asZone = (value: Value | undefined): TimeZone => as(TimeZone, value, 'timezone');

function date(args: readonly Value[]): Time {
  const given = args[0] instanceof TimeZone ? args[0] : undefined;
  const [text = '', layout, name] = args.slice(given ? 1 : 0).map(asString);
  const zone = name === undefined ? (given ?? UTC) : zoneNamed(name);
  for (const each of layout === undefined ? USUAL_LAYOUTS : [layout]) {
    const time = parseTime(text, each, zone);
    if (time) return time;
  }
  throw new ExpressionError(`${JSON.stringify(text)} is not a date`);
}

function duration([text]: readonly Value[]): Duration {
  const nanoseconds = Math.round((parseDuration(asString(text)) ?? Number.NaN) * 1e6);
  if (!(Math.abs(nanoseconds) < 2 ** 63))
    throw new ExpressionError(`${JSON.stringify(text)} is not a duration`);
  return new Duration(BigInt(nanoseconds));
}

/** A mistake in constants shows before any query. */
const checked = (
  takes: Callable<unknown>['takes'],
  call: (args: readonly Value[]) => Value,
): Callable<unknown> => ({
  takes,
  call,
  check: (constants) => void (constants.includes(undefined) || call(constants as Value[])),
});

/** `now` is the caller's to add, since a reply that rests on it must not be stored. */
export const TIME_FUNCTIONS: Readonly<Record<string, Callable<unknown>>> = {
  date: checked(['any', 'any?', 'any?', 'any?'], date),
  duration: checked(['string'], duration),
  timezone: checked(['string'], ([name]) => zoneNamed(asString(name))),
};

/** Its first argument is the value that it is called on. */
const method = (count: number, call: (self: Value, ...args: Value[]) => Value): Callable<unknown> => ({
  takes: ['any', ...Array<'any'>(count).fill('any')],
  call: ([self = null, ...args]) => call(self, ...args),
});

const field = (name: Exclude<keyof WallTime, 'offset' | 'zone'>): Callable<unknown> =>
  method(0, (self) => BigInt(asTime(self).wall[name]));
const calendarName = (gives: CalendarName['type']): Callable<unknown> => ({
  ...method(0, (self) => new CalendarName(gives, asTime(self).wall)),
  gives,
});
const inUnits = (unit: bigint): Callable<unknown> =>
  method(0, (self) => Number(asDuration(self).amount) / Number(unit));
const wholeUnits = (of: (value: Value) => Time | Duration, unit: bigint): Callable<unknown> =>
  method(0, (self) => of(self).amount / unit);

const rounding = (isNearest: boolean): Callable<unknown> =>
  method(1, (self, step) => {
    const unit = asDuration(step).amount;
    if (unit <= 0n) return self;
    const down = (amount: bigint): bigint => {
      const rest = modulo(amount, unit);
      return amount - rest + (isNearest && 2n * rest >= unit ? unit : 0n);
    };
    if (self instanceof Time) return new Time(down(self.amount - ZERO_TIME) + ZERO_TIME, self.zone);
    const { amount } = asDuration(self);
    return new Duration(amount < 0n ? -down(-amount) : down(amount));
  });

/** Those of Go's `time.Time` and `time.Duration`. */
export const METHODS: ReadonlyMap<string, Callable<unknown>> = new Map(
  Object.entries({
    Year: field('year'),
    Day: field('day'),
    Hour: field('hour'),
    Minute: field('minute'),
    Second: field('second'),
    Nanosecond: field('nanosecond'),
    Month: calendarName('month'),
    Weekday: calendarName('weekday'),
    YearDay: method(0, (self) => {
      const { wall } = asTime(self);
      const sinceNewYear = Time.at(wall, UTC).seconds - Time.at({ ...wall, month: 1, day: 1 }, UTC).seconds;
      return BigInt(sinceNewYear / 86_400 + 1);
    }),
    Unix: method(0, (self) => BigInt(asTime(self).seconds)),
    UnixMilli: wholeUnits(asTime, 1_000_000n),
    UnixMicro: wholeUnits(asTime, 1000n),
    UnixNano: wholeUnits(asTime, 1n),
    In: method(1, (self, zone) => new Time(asTime(self).amount, asZone(zone))),
    UTC: method(0, (self) => new Time(asTime(self).amount, UTC)),
    Local: method(0, (self) => new Time(asTime(self).amount, LOCAL)),
    Location: method(0, (self) => asTime(self).zone),
    Add: method(
      1,
      (self, span) => new Time(asTime(self).amount + asDuration(span).amount, asTime(self).zone),
    ),
    Sub: method(1, (self, other) => new Duration(asTime(self).amount - asTime(other).amount)),
    AddDate: method(3, (self, ...counts) => {
      const { wall, zone } = asTime(self);
      const [years = 0, months = 0, days = 0] = counts.map((count) => Number(asInt(count)));
      return Time.at(
        { ...wall, year: wall.year + years, month: wall.month + months, day: wall.day + days },
        zone,
      );
    }),
    Before: method(1, (self, other) => compare(asTime(self), other) < 0),
    After: method(1, (self, other) => compare(asTime(self), other) > 0),
    Compare: method(1, (self, other) => BigInt(compare(asTime(self), other))),
    Equal: method(1, (self, other) => equal(asTime(self), asTime(other))),
    IsZero: method(0, (self) => asTime(self).amount === ZERO_TIME),
    Truncate: rounding(false),
    Round: rounding(true),
    Format: method(1, (self, layout) => formatWallTime(asTime(self).wall, asString(layout))),
    String: method(0, String),
    Hours: inUnits(3600n * SECOND),
    Minutes: inUnits(60n * SECOND),
    Seconds: inUnits(SECOND),
    Milliseconds: wholeUnits(asDuration, 1_000_000n),
    Microseconds: wholeUnits(asDuration, 1000n),
    Nanoseconds: wholeUnits(asDuration, 1n),
    Abs: method(
      0,
      (self) => new Duration(asDuration(self).amount * (asDuration(self).amount < 0n ? -1n : 1n)),
    ),
  }),
);

/** Go's layouts, which spell the time `Mon Jan 2 15:04:05 MST 2006` as the text should be. */

export const MONTHS: readonly string[] =
  'January February March April May June July August September October November December'.split(' ');
export const WEEKDAYS: readonly string[] = 'Sunday Monday Tuesday Wednesday Thursday Friday Saturday'.split(
  ' ',
);

/** A time as a clock in some zone shows it. */
export interface WallTime {
  year: number;
  month: number;
  day: number;
  hour: number;
  minute: number;
  second: number;
  nanosecond: number;
  weekday: number;
  /** Seconds east of UTC. */
  offset?: number;
  zone?: string;
}

interface Element {
  readonly pattern: string;
  format(time: WallTime): string;
  read(text: string, time: WallTime): void;
}

type NumberField = 'year' | 'month' | 'day' | 'hour' | 'minute' | 'second';

const padded = (value: number, width: number, filler = '0'): string => String(value).padStart(width, filler);

const digits = (field: NumberField, pattern: string, width: number, filler?: string): Element => ({
  pattern,
  format: (time) => padded(time[field], width, filler),
  read: (text, time) => void Object.assign(time, { [field]: Number(text) }),
});

function named(field: 'month' | 'weekday', names: readonly string[], length?: number): Element {
  const spelt = names.map((name) => name.slice(0, length));
  const first = Number(field === 'month');
  return {
    pattern: spelt.join('|'),
    format: (time) => spelt[time[field] - first] as string,
    read(text, time): void {
      time[field] = first + spelt.findIndex((name) => name.toLowerCase() === text.toLowerCase());
    },
  };
}

const twelveHours = (pattern: string, width: number): Element => ({
  ...digits('hour', pattern, width),
  format: ({ hour }) => padded(hour % 12 || 12, width),
});

const halfOfDay = (morning: string, afternoon: string): Element => ({
  pattern: 'am|pm',
  format: ({ hour }) => (hour < 12 ? morning : afternoon),
  read: (text, time) => void Object.assign(time, { hour: (time.hour % 12) + (/p/i.test(text) ? 12 : 0) }),
});

function offset(layout: string): Element {
  const separator = layout.includes(':') ? ':' : '';
  const hasMinutes = layout.length > 3;
  return {
    pattern: `${layout[0] === 'Z' ? 'Z|' : ''}[+-]\\d\\d${hasMinutes ? `${separator}\\d\\d` : ''}`,
    format({ offset: seconds = 0 }): string {
      if (seconds === 0 && layout[0] === 'Z') return 'Z';
      const minutes = Math.trunc(Math.abs(seconds) / 60);
      const rest = hasMinutes ? separator + padded(minutes % 60, 2) : '';
      return `${seconds < 0 ? '-' : '+'}${padded(Math.trunc(minutes / 60), 2)}${rest}`;
    },
    read(text, time): void {
      const [hours = 0, minutes = 0] = (text.match(/\d\d/g) ?? []).map(Number);
      time.offset = (text[0] === '-' ? -60 : 60) * (hours * 60 + minutes);
    },
  };
}

function fraction(layout: string): Element {
  const isTrimmed = layout[1] === '9';
  return {
    pattern: isTrimmed ? '(?:[.,]\\d+)?' : `[.,]\\d{${layout.length - 1}}`,
    format({ nanosecond }): string {
      const text = layout[0] + padded(nanosecond, 9).slice(0, layout.length - 1);
      return isTrimmed ? text.replace(/[.,]?0*$/, '') : text;
    },
    read: (text, time) => void Object.assign(time, { nanosecond: Number(text.slice(1, 10).padEnd(9, '0')) }),
  };
}

const ELEMENTS: Readonly<Record<string, Element>> = {
  January: named('month', MONTHS),
  Jan: named('month', MONTHS, 3),
  Monday: named('weekday', WEEKDAYS),
  Mon: named('weekday', WEEKDAYS, 3),
  MST: {
    pattern: '[A-Z]{3,5}',
    format: (time) => time.zone ?? offset('-0700').format(time),
    read: (zone, time) => void Object.assign(time, { zone }),
  },
  '2006': digits('year', '\\d{4}', 4),
  '06': {
    pattern: '\\d\\d',
    format: ({ year }) => padded(year % 100, 2),
    read: (text, time) =>
      void Object.assign(time, { year: Number(text) + (Number(text) < 69 ? 2000 : 1900) }),
  },
  '01': digits('month', '\\d\\d', 2),
  '1': digits('month', '\\d\\d?', 1),
  '02': digits('day', '\\d\\d', 2),
  _2: digits('day', ' ?\\d\\d?', 2, ' '),
  '2': digits('day', '\\d\\d?', 1),
  '15': digits('hour', '\\d\\d?', 2),
  '03': twelveHours('\\d\\d', 2),
  '3': twelveHours('\\d\\d?', 1),
  '04': digits('minute', '\\d\\d', 2),
  '4': digits('minute', '\\d\\d?', 1),
  '05': digits('second', '\\d\\d', 2),
  '5': digits('second', '\\d\\d?', 1),
  PM: halfOfDay('AM', 'PM'),
  pm: halfOfDay('am', 'pm'),
};

const ELEMENT =
  /(January|Jan|Monday|Mon|MST|2006|15|0[1-6]|_2(?!006)|[1-5]|PM|pm|[Z-]07(?::?00)?|[.,](?:0+|9+)(?!\d))/;

const elementOf = (layout: string): Element =>
  ELEMENTS[layout] ?? (/^[.,]/.test(layout) ? fraction(layout) : offset(layout));

export function formatWallTime(time: WallTime, layout: string): string {
  return layout
    .split(ELEMENT)
    .map((piece, index) => (index % 2 === 1 ? elementOf(piece).format(time) : piece))
    .join('');
}

/** Undefined unless the text fits the layout. The numbers may be out of range. */
export function parseWallTime(text: string, layout: string): WallTime | undefined {
  const time: WallTime = {
    year: 0,
    month: 1,
    day: 1,
    hour: 0,
    minute: 0,
    second: 0,
    nanosecond: 0,
    weekday: 0,
  };
  // Go takes a fraction after the seconds even if the layout has none.
  const pieces = layout.replace(/(?<=05)(?![.,][09])/, '.9').split(ELEMENT);
  let at = 0;
  for (const [index, piece] of pieces.entries()) {
    const element = index % 2 === 1 ? elementOf(piece) : undefined;
    const found = element ? new RegExp(`^(?:${element.pattern})`, 'i').exec(text.slice(at))?.[0] : piece;
    if (found === undefined || !text.startsWith(found, at)) return undefined;
    element?.read(found, time);
    at += found.length;
  }
  return at === text.length ? time : undefined;
}

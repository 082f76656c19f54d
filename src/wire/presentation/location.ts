import { expectWellFormed, type Field, type Octets, unsignedOctets } from './field.ts';
import { PresentationError, type Words } from './words.ts';

/** Angles are thousandths of an arc second, counted from here. */
const EQUATOR = 2 ** 31;
const DEGREE = 3_600_000;
/** Altitudes are centimetres, counted from 100 km below the reference spheroid. */
const SEA_LEVEL = 10_000_000;
/** Size, horizontal and vertical precision, in centimetres. */
const DEFAULT_EXTENTS = [100, 1_000_000, 1000];

function takeAngle(words: Words, sides: string, maxDegrees: number): number {
  const sideOf = (word = ''): number => [...sides].indexOf(word.toUpperCase());
  let angle = 0;
  for (const unit of [DEGREE, 60_000, 1000]) {
    if (unit < DEGREE && sideOf(words.peek()) >= 0) break;
    const form = unit === 1000 ? /^[0-5]?\d(?:\.\d{1,3})?$/ : unit === DEGREE ? /^\d{1,3}$/ : /^[0-5]?\d$/;
    angle += words.takeAs('a part of an angle', (word) =>
      form.test(word) ? Math.round(Number(word) * unit) : undefined,
    );
  }
  if (angle > maxDegrees * DEGREE) throw new PresentationError(`an angle is over ${maxDegrees} degrees`);
  return EQUATOR + words.takeAs(`${sides[0]} or ${sides[1]}`, (word) => [angle, -angle][sideOf(word)]);
}

function formatAngle(octets: Octets, sides: string, maxDegrees: number): string {
  const signed = octets.unsigned(4) - EQUATOR;
  const angle = Math.abs(signed);
  expectWellFormed(angle <= maxDegrees * DEGREE);
  const seconds = ((angle % 60_000) / 1000).toFixed(3);
  return `${Math.floor(angle / DEGREE)} ${Math.floor(angle / 60_000) % 60} ${seconds} ${sides[signed < 0 ? 1 : 0]}`;
}

function takeCentimetres(words: Words, min: number, max: number): number {
  return words.takeAs(`a length from ${min / 100}m to ${max / 100}m`, (word) => {
    const length = Math.round(Number(/^(-?\d+(?:\.\d{1,2})?)m?$/i.exec(word)?.[1]) * 100);
    return length >= min && length <= max ? length : undefined;
  });
}

/** One digit and a power of ten. */
function packExtent(centimetres: number): number {
  const digits = String(centimetres);
  return (Number(digits[0]) << 4) | (digits.length - 1);
}

function formatExtent(packed: number): string {
  const centimetres = (packed >> 4) * 10 ** (packed & 0xf);
  expectWellFormed(centimetres <= 9e9 && packExtent(centimetres) === packed);
  return `${centimetres / 100}m`;
}

/** The whole data of a LOC record (RFC 1876). */
export const LOCATION: Field = {
  parse(words): string {
    const position = [
      takeAngle(words, 'NS', 90),
      takeAngle(words, 'EW', 180),
      takeCentimetres(words, -SEA_LEVEL, 0xffff_ffff - SEA_LEVEL) + SEA_LEVEL,
    ];
    const extents = DEFAULT_EXTENTS.map((usual) =>
      words.peek() === undefined ? usual : takeCentimetres(words, 0, 9e9),
    );
    return (
      String.fromCharCode(0, ...extents.map(packExtent)) +
      position.map((value) => unsignedOctets(value, 4)).join('')
    );
  },
  format(octets): string {
    expectWellFormed(octets.unsigned(1) === 0);
    const extents = DEFAULT_EXTENTS.map(() => formatExtent(octets.unsigned(1)));
    const angles = [formatAngle(octets, 'NS', 90), formatAngle(octets, 'EW', 180)];
    return [...angles, `${((octets.unsigned(4) - SEA_LEVEL) / 100).toFixed(2)}m`, ...extents].join(' ');
  },
};

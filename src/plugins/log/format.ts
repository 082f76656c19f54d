import { type Address, formatAddress } from '../../base/address.ts';
import type { Logger } from '../../base/log.ts';
import type { Exchange, Observer } from '../../chain/exchange.ts';
import type { Query } from '../../chain/query.ts';
import { headerWord, type Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { Flag } from '../../wire/constants.ts';
import { classNames, rcodeNames, typeNames } from '../../wire/mnemonics.ts';
import type { FieldsOf } from './fields.ts';

/**
 * V8 keeps the text of each number that it converts in a cache, and so in the old generation. Ports, IDs
 * and durations hardly ever repeat, so their text is put together from these tables instead.
 */
const UNPADDED = Array.from({ length: 1000 }, (_, group) => String(group));
const PADDED = UNPADDED.map((digits) => digits.padStart(3, '0'));
const TRIMMED = PADDED.map((digits) => digits.replace(/0+$/, ''));

/** For a whole number that is not negative. */
export function decimal(value: number): string {
  return value < 1000
    ? (UNPADDED[value] as string)
    : decimal(Math.floor(value / 1000)) + PADDED[value % 1000];
}

/** To the nanosecond, without an exponent or trailing zeros. */
export function formatSeconds(seconds: number): string {
  const whole = Math.floor(seconds);
  const fraction = ((seconds - whole) * 1e9) | 0;
  const milli = (fraction / 1e6) | 0;
  const micro = ((fraction / 1e3) | 0) % 1000;
  const nano = fraction % 1000;
  if (nano > 0) return `${decimal(whole)}.${PADDED[milli]}${PADDED[micro]}${TRIMMED[nano]}s`;
  if (micro > 0) return `${decimal(whole)}.${PADDED[milli]}${TRIMMED[micro]}s`;
  return milli > 0 ? `${decimal(whole)}.${TRIMMED[milli]}s` : `${decimal(whole)}s`;
}

const COMMON =
  '{remote}:{port} - {>id} "{type} {class} {name} {proto} {size} {>do} {>bufsize}" {rcode} {>rflags} {rsize} {duration}';
const COMBINED = `${COMMON} "{>opcode}"`;

/** Known once the chain has answered, and the same each time that the table sends the reply again. */
type Fixed = (query: Query, reply: Reply, trail: Trail) => string;
/** Known only as a reply is sent. `flags` is its header word before truncation. */
type Varying = (exchange: Exchange, flags: number) => string;

const FIXED: Readonly<Record<string, Fixed>> = {
  '{type}': (query) => typeNames.format(query.type),
  '{class}': (query) => classNames.format(query.class),
  '{name}': (query) => query.name,
  '{>do}': (query) => String(query.dnssecOk),
  '{>opcode}': () => '0',
  '{rcode}': (_query, reply) => rcodeNames.format(reply.rcode),
};

const VARYING: Readonly<Record<string, Varying>> = {
  '{remote}': (exchange) => bracketed(exchange.clientAddress()),
  '{local}': (exchange) => bracketed(exchange.localAddress()),
  '{port}': (exchange) => decimal(exchange.clientPort),
  '{proto}': (exchange) => exchange.protocol,
  '{size}': (exchange) => decimal(exchange.requestSize),
  '{rsize}': (exchange) => decimal(exchange.replySize),
  '{duration}': (exchange) => formatSeconds(exchange.seconds),
  '{>id}': (exchange) => decimal(exchange.id),
  '{>bufsize}': (exchange) => decimal(exchange.bufferSize),
  '{>rflags}': (exchange, flags) => formatFlags(exchange.truncated ? flags | Flag.TC : flags),
};

/** A format, cut at the placeholders that vary. The text between two of them is worked out once per reply. */
export class LineFormat {
  readonly #stretches: Fixed[][] = [[]];
  readonly #varying: Varying[] = [];

  constructor(format: string) {
    const expanded = format.replaceAll('{common}', COMMON).replaceAll('{combined}', COMBINED);
    for (const piece of expanded.split(/(\{[^{}]*\})/)) {
      const varying = piece.startsWith('{') ? VARYING[piece] : undefined;
      if (varying) {
        this.#varying.push(varying);
        this.#stretches.push([]);
      } else if (piece) {
        this.#stretches.at(-1)?.push(fixedPiece(piece));
      }
    }
  }

  observer(query: Query, reply: Reply, trail: Trail, log: Logger, fieldsOf?: FieldsOf): Observer {
    const texts = this.#stretches.map((pieces) => pieces.map((piece) => piece(query, reply, trail)).join(''));
    return lineWriter(texts, this.#varying, headerWord(query, reply), log, fieldsOf);
  }
}

/** Apart from `observer`, so that the closure which the table keeps holds neither query nor reply. */
function lineWriter(
  texts: readonly string[],
  varying: readonly Varying[],
  flags: number,
  log: Logger,
  fieldsOf: FieldsOf | undefined,
): Observer {
  return (exchange) => {
    let line = texts[0] as string;
    for (let index = 0; index < varying.length; index++) {
      line += (varying[index] as Varying)(exchange, flags) + (texts[index + 1] as string);
    }
    log.info(line, fieldsOf?.(exchange));
  };
}

function fixedPiece(piece: string): Fixed {
  const label = /^\{\/(.*)\}$/.exec(piece)?.[1];
  if (label !== undefined) return (_query, _reply, trail) => trail.label(label) || '-';
  return (piece.startsWith('{') ? FIXED[piece] : undefined) ?? (() => piece);
}

function bracketed(address: Address): string {
  return address.length === 4 ? formatAddress(address) : `[${formatAddress(address)}]`;
}

const flagTexts = new Map<number, string>();

function formatFlags(word: number): string {
  let text = flagTexts.get(word);
  if (text === undefined) {
    const set = Object.entries(Flag).filter(([, bit]) => word & bit);
    text = set.map(([name]) => name.toLowerCase()).join(',');
    flagTexts.set(word, text);
  }
  return text;
}

import { createRequire } from 'node:module';
import type { RE2JS } from 're2js';
import { messageOf } from '../base/errors.ts';

const MAX_PATTERN_LENGTH = 10_000;
/** Matching takes at most this many steps for each character of the text. */
const MAX_INSTRUCTIONS = 10_000;

/** An operator's regular expression, in Go's (RE2) syntax. It matches anywhere, in linear time. */
export interface Pattern {
  readonly source: string;
  readonly groupCount: number;
  /** The number of each `(?P<name>…)` group. */
  readonly groupNumbers: ReadonlyMap<string, number>;
  test(text: string): boolean;
  /** The leftmost match and then each group. A group that took no part is empty. */
  match(text: string): string[] | undefined;
}

/** Its message says what is wrong, without naming a place. */
export class PatternError extends Error {}

let engine: typeof RE2JS | undefined;

/** @throws PatternError if the expression is malformed or past a limit. */
export function compilePattern(source: string): Pattern {
  const compiled = compileWithinLimits(source);
  const groupCount = compiled.groupCount();
  return {
    source,
    groupCount,
    groupNumbers: new Map(Object.entries(compiled.namedGroups())),
    test: (text) => compiled.matcher(text).find(),
    match(text: string): string[] | undefined {
      const matcher = compiled.matcher(text);
      if (!matcher.find()) return undefined;
      const groups: string[] = [];
      for (let group = 0; group <= groupCount; group++) groups.push(matcher.group(group) ?? '');
      return groups;
    },
  };
}

function compileWithinLimits(source: string): RE2JS {
  if (source.length > MAX_PATTERN_LENGTH) {
    throw new PatternError(`the regular expression is longer than ${MAX_PATTERN_LENGTH} characters`);
  }
  // Building a huge program only to refuse it could take all of a pod's memory.
  if (estimateSize(source) > MAX_INSTRUCTIONS) throw tooLarge();
  // Loaded here, since most Corefiles have no regular expression.
  engine ??= (createRequire(import.meta.url)('re2js') as typeof import('re2js')).RE2JS;
  let compiled: RE2JS;
  try {
    compiled = engine.compile(withoutRepeatedNames(source));
  } catch (error) {
    const reason = messageOf(error).replace(/^error parsing regexp: /, '');
    throw new PatternError(`the regular expression is malformed: ${reason.slice(0, 160)}`);
  }
  if (compiled.programSize() > MAX_INSTRUCTIONS) throw tooLarge();
  return compiled;
}

function tooLarge(): PatternError {
  return new PatternError(`the regular expression needs more than ${MAX_INSTRUCTIONS} instructions`);
}

/** A repeat count, quoted text, an escape, a character class, or one character. */
const PIECE =
  /\{(\d+)(?:,(\d*))?\}|\\Q.*?(?:\\E|$)|\\[pPx]\{\w*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*(?:\]|$)|./gs;

/** Counts the pieces as if every repeat were written out. */
function estimateSize(source: string): number {
  const groupStarts: number[] = [];
  let size = 0;
  let lastPiece = 0;
  for (const [piece, min, max] of source.matchAll(PIECE)) {
    if (piece === '(') {
      groupStarts.push(size);
    } else if (piece === ')') {
      lastPiece = size - (groupStarts.pop() ?? 0);
    } else if (min !== undefined) {
      size += lastPiece * Math.max(Number(max || min) - 1, 0);
    } else {
      lastPiece = piece.startsWith('\\Q') ? piece.length : 1;
      size += lastPiece;
    }
  }
  return size;
}

/** Go lets groups share a name, which then stands for the last of them. */
function withoutRepeatedNames(source: string): string {
  const opening = /\(\?P?<(\w+)>/y;
  const names = new Set<string>();
  let result = source;
  for (const { 0: piece, index } of [...source.matchAll(PIECE)].reverse()) {
    opening.lastIndex = index;
    const [whole = '', name] = (piece === '(' && opening.exec(source)) || [];
    if (name === undefined) continue;
    if (names.has(name)) result = result.slice(0, index + 1) + result.slice(index + whole.length);
    names.add(name);
  }
  return result;
}

import type { FullField, FullOutline } from '../../common/outline.ts';
import type { StubQuery } from '../../common/stub-resolver.ts';

/** One field in which two replies differ, on the assumption that the first is CoreDNS's. */
export interface Case {
  readonly question: StubQuery;
  readonly field: FullField;
  readonly coredns: FullOutline;
  readonly truename: FullOutline;
  /** For how many seconds a cache may have counted either reply down. */
  readonly age: number;
}

/** By their reasons. Each is as narrow as the replies allow, so that it cannot hide a missing or a wrong address. */
export type Rules = Readonly<Record<string, (difference: Case) => boolean>>;

export const has = (outline: FullOutline, flag: string): boolean => outline.flags.includes(flag);

export const typeOf = (line: string): string => line.split(' ')[1] ?? '';

export const holds = (lines: readonly string[], type: string): boolean =>
  lines.some((line) => typeOf(line) === type);

/** The answer without its aliases. */
export const dataOf = ({ answer }: FullOutline): string[] =>
  answer.filter((line) => typeOf(line) !== 'CNAME' && typeOf(line) !== 'DNAME');

export const distinct = (lines: readonly string[]): string => [...new Set(lines)].join();

export const sameAnswer = ({ coredns, truename }: Case): boolean =>
  distinct(coredns.answer) === truename.answer.join();

export function differsOnlyIn({ field, coredns, truename }: Case, ...flags: string[]): boolean {
  const others = (outline: FullOutline): string => outline.flags.filter((own) => !flags.includes(own)).join();
  return field === 'flags' && others(coredns) === others(truename);
}

/** The lines that both replies hold, with TTLs that no countdown explains. */
export function linesWithOtherTtls({
  coredns,
  truename,
  age,
}: Pick<Case, 'coredns' | 'truename' | 'age'>): string[] {
  return [...coredns.ttls].flatMap(([line, ttl]) =>
    Math.abs(ttl - (truename.ttls.get(line) ?? ttl)) > age ? [line] : [],
  );
}

import { Rcode, RecordClass, RecordType } from './constants.ts';

/** Numbers to words and back. A number without a word reads like `TYPE65280` (RFC 3597 §5). */
export interface Mnemonics {
  format(code: number): string;
  /** Ignores letter case. */
  parse(text: string): number | undefined;
}

function mnemonics(
  codes: Readonly<Record<string, number>>,
  prefix: string,
  max: number,
  synonyms: Readonly<Record<string, number>> = {},
): Mnemonics {
  const byWord = new Map(Object.entries({ ...codes, ...synonyms }));
  const byCode = new Map(Object.entries(codes).map(([word, code]) => [code, word]));
  const generic = new RegExp(`^${prefix}(\\d{1,5})$`);
  return {
    format: (code) => byCode.get(code) ?? `${prefix}${code}`,
    parse(text: string): number | undefined {
      const word = text.toUpperCase();
      const code = byWord.get(word) ?? Number(generic.exec(word)?.[1]);
      return code <= max ? code : undefined;
    },
  };
}

export const typeNames: Mnemonics = mnemonics(RecordType, 'TYPE', 0xffff);
export const classNames: Mnemonics = mnemonics(RecordClass, 'CLASS', 0xffff);
export const rcodeNames: Mnemonics = mnemonics(Rcode, '', 0xfff, {
  NOTIMPL: Rcode.NOTIMP,
  BADSIG: Rcode.BADVERS,
});

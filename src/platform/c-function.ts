import type Koffi from 'koffi';

export type CFunction = (...args: unknown[]) => number;

/** The C library's function of this prototype, or undefined where there is none or koffi cannot load. */
export function boundFunction(prototype: string): CFunction | undefined {
  if (process.platform !== 'linux') return undefined;
  try {
    const koffi: typeof Koffi = process.getBuiltinModule('node:module').createRequire(import.meta.url)(
      'koffi',
    );
    return koffi.load(null).func(prototype);
  } catch {
    return undefined;
  }
}

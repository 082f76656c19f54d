import type Koffi from 'koffi';

export type CFunction = (...args: unknown[]) => number;

/** Not imported, since most commands need none of it. @throws where koffi has no binary for the machine. */
export function loadKoffi(): typeof Koffi {
  return process.getBuiltinModule('node:module').createRequire(import.meta.url)('koffi');
}

/** The C library's function of this prototype, or undefined where there is none or koffi cannot load. */
export function boundFunction(prototype: string): CFunction | undefined {
  if (process.platform !== 'linux') return undefined;
  try {
    return loadKoffi().load(null).func(prototype);
  } catch {
    return undefined;
  }
}

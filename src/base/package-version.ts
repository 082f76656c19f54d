import { createRequire } from 'node:module';

/** This file, its compiled form and the bundle lie equally deep. */
export const PACKAGE_ROOT: URL = new URL('../../', import.meta.url);

export const VERSION: string = createRequire(PACKAGE_ROOT)('./package.json').version;

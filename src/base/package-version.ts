import { createRequire } from 'node:module';

/** The sources and the compiled files lie equally deep, so one path serves both. */
export const VERSION: string = createRequire(import.meta.url)('../../package.json').version;

/** A ConfigMap holds 1 MiB, so no Corefile of a cluster comes near this. */
export const MAX_COREFILE_BYTES: number = 4 * 1024 * 1024;
/** Words, braces among them, and their characters, counting a snippet or file each time that it is imported. */
export const MAX_WORDS = 200_000;
export const MAX_CHARACTERS: number = 2 * MAX_COREFILE_BYTES;
/** Braces within braces, and imports within imports. */
export const MAX_DEPTH = 32;
export const MAX_IMPORTS = 5_000;
/** After CIDR keys have been expanded; one of them gives at most 128. */
export const MAX_KEYS = 20_000;
/** On a line that holds several options. */
export const MAX_WORDS_OF_JOINED_OPTIONS = 200;
export const MAX_ERRORS = 100;

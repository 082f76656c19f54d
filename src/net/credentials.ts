import { isIPv6 } from 'node:net';
import { readTextFile } from '../base/text-file.ts';

/** Certificates and keys are PEM text. */
export interface Credentials {
  readonly authorization?: string | undefined;
  readonly headers?: Readonly<Record<string, string[]>>;
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  /** When to ask again, in milliseconds since the Unix epoch. Without it, files are read again regularly. */
  readonly expiresAt?: number | undefined;
}

export interface Access {
  readonly server: URL;
  /** The name that the server's certificate must have, if not the URL's. */
  readonly serverName?: string | undefined;
  readonly insecure?: boolean;
  readonly proxy?: URL | undefined;
  /** The PEM text of its authority at the start, which tells it from other servers at the same address. */
  readonly authority?: string | undefined;
  /** Reads afresh, since tokens and certificates rotate. */
  credentials(): Credentials | Promise<Credentials>;
}

const MAX_SECRET_BYTES = 1 << 20;

export function readPem(path: string): string {
  const text = readTextFile(path, MAX_SECRET_BYTES);
  if (!text.includes('-----BEGIN ')) throw new Error(`${path} holds no PEM data`);
  return text;
}

/** The value of an Authorization header. `origin` says in an error where the token came from. */
export function bearer(token: string, origin: string): string {
  const trimmed = token.trim();
  if (!/^[!-~]+$/.test(trimmed)) throw new Error(`${origin} must hold one token, without spaces`);
  return `Bearer ${trimmed}`;
}

export function readBearer(path: string): string {
  return bearer(readTextFile(path, MAX_SECRET_BYTES), path);
}

export function parseServerUrl(text: string, defaultScheme: 'http' | 'https'): URL {
  const full = text.includes('://') ? text : `${defaultScheme}://${isIPv6(text) ? `[${text}]` : text}`;
  const url = URL.canParse(full) ? new URL(full) : undefined;
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  throw new Error(`${JSON.stringify(text)} is not an http or https URL`);
}

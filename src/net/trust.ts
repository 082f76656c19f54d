import type { X509Certificate } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import type { ConnectionOptions, PeerCertificate, SecureContext } from 'node:tls';
import { codeOf } from '../base/errors.ts';
import { readTextFile } from '../base/text-file.ts';

/** Where Linux distributions keep them, and so where Go looks. */
const BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/tls/cacert.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const DIRECTORIES = ['/etc/ssl/certs', '/etc/pki/tls/certs'];
const MAX_FILE_SIZE = 4 << 20;

function orNothing(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    // Few of these places exist on one system, and a directory may hold anything.
    return [];
  }
}

/** The PEM text of the authorities that a Go program would trust here, and of those that Node adds. */
export function readSystemAuthorities(): string {
  const { SSL_CERT_FILE, SSL_CERT_DIR, NODE_EXTRA_CA_CERTS } = process.env;
  const paths = [
    SSL_CERT_FILE || BUNDLES.find((path) => existsSync(path)),
    NODE_EXTRA_CA_CERTS,
    ...(SSL_CERT_DIR ? SSL_CERT_DIR.split(':') : DIRECTORIES).flatMap((directory) =>
      orNothing(() => readdirSync(directory).map((name) => join(directory, name))),
    ),
  ];
  const texts = paths.flatMap((path) => (path ? orNothing(() => [readTextFile(path, MAX_FILE_SIZE)]) : []));
  return [...texts, ...process.getBuiltinModule('node:tls').rootCertificates].join('\n');
}

/** PEM text. */
export interface TrustSettings {
  /** Without it, the system's authorities apply. */
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

/** One handshake. */
export interface Handshake {
  /** For `tls.connect` or `https.request`. */
  readonly options: ConnectionOptions;
  /** Takes the connection's error, and tells whether a new attempt may succeed where this one failed. */
  failed(error: unknown): boolean;
}

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;
/** OpenSSL's verdicts on a chain, such as CERT_SIGNATURE_FAILURE. Node's own codes begin with ERR_. */
const CHAIN_ERROR = /^(?!ERR_).*(CERT|SIGNATURE)/;
/** Each costs a handshake. */
const MAX_KEYS_PER_NAME = 8;

// Not imported: a server without TLS should not pay for loading these.
const tls = (): typeof import('node:tls') => process.getBuiltinModule('node:tls');
const parse = (data: string | Buffer): X509Certificate =>
  new (process.getBuiltinModule('node:crypto').X509Certificate)(data);

/** The whole bundle; then, if a name has several keys, bundles that each hold one key for every name. */
function bundlesOf(ca: string): string[][] {
  const names = new Map<string, Map<string, string[]>>();
  // A system holds most certificates several times, with lines of different lengths.
  const unique = new Map(ca.match(CERTIFICATE)?.map((pem) => [pem.replace(/\s/g, ''), pem]));
  for (const pem of unique.values()) {
    try {
      const { subject, publicKey } = parse(pem);
      const keys = names.get(subject) ?? new Map<string, string[]>();
      const key = publicKey.export({ type: 'spki', format: 'der' }).toString('latin1');
      names.set(subject, keys.set(key, [...(keys.get(key) ?? []), pem]));
    } catch {
      // Go skips a damaged certificate too, where OpenSSL would drop all that follow it.
    }
  }
  if (names.size === 0) throw new Error('the authorities hold no PEM certificate');
  const groups = [...names.values()].map((keys) => [...keys.values()]);
  const most = Math.min(MAX_KEYS_PER_NAME, Math.max(...groups.map(({ length }) => length)));
  const narrowed = Array.from({ length: most > 1 ? most : 0 }, (_, at) =>
    groups.flatMap((keys) => keys[at % keys.length] ?? []),
  );
  return [groups.flat(2), ...narrowed];
}

/** Read once, as in Go. */
let systemBundles: string[][] | undefined;

function checkName(name: string, certificate: PeerCertificate): Error | undefined {
  // Some releases of Node 22 and 24 match no IPv6 address.
  if (isIP(name) && parse(certificate.raw).checkIP(name)) return undefined;
  return tls().checkServerIdentity(name, certificate);
}

/**
 * A TLS client's trust, as in Go and so in client-go: every certificate of the bundle is an anchor,
 * whether or not it is a root. Go tries each authority of the issuer's name. OpenSSL takes the first
 * that key identifiers do not rule out, so the others are tried in further handshakes.
 */
export class Trust {
  readonly #contexts: readonly (() => SecureContext)[];
  /** The context that each server is tried with next. */
  readonly #choices = new Map<string, number>();

  /** @throws if the authorities, the certificate or the key cannot be used. */
  constructor({ ca, cert, key }: TrustSettings) {
    if (ca === undefined) systemBundles ??= bundlesOf(readSystemAuthorities());
    this.#contexts = (ca === undefined ? (systemBundles ?? []) : bundlesOf(ca)).map((bundle) => {
      const anchors = { ca: bundle, allowPartialTrustChain: true };
      let context: SecureContext | undefined;
      return () => (context ??= tls().createSecureContext({ cert, key, minVersion: 'TLSv1.2', ...anchors }));
    });
    this.#contexts[0]?.();
  }

  /** How many attempts it takes to try every authority. */
  get attempts(): number {
    return this.#contexts.length;
  }

  /** `name` is the host name or address that the certificate must have. `server` tells apart servers of one name. */
  attempt(name: string, server: string = name): Handshake {
    const choice = this.#choices.get(server) ?? 0;
    return {
      options: {
        secureContext: this.#contexts[choice]?.(),
        // An address may not be sent as the server's name (RFC 6066 §3), but is checked like one.
        servername: isIP(name) ? '' : name,
        checkServerIdentity: (_, certificate) => checkName(name, certificate),
      },
      failed: (error) => {
        if (this.attempts === 1 || !CHAIN_ERROR.test(codeOf(error) ?? '')) return false;
        this.#choices.set(server, (choice + 1) % this.attempts);
        return true;
      },
    };
  }
}

import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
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

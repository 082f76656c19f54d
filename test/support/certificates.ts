import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { scratchDirectory } from '../lab/resources.ts';

/** `cert` and `key` are PEM text, named as `node:tls` names them. */
export interface Certificate {
  readonly cert: string;
  readonly key: string;
  readonly certFile: string;
  readonly keyFile: string;
}

export interface Authority extends Certificate {
  /**
   * A certificate for servers and clients alike, valid for these host names and addresses.
   * Kubernetes reads a client's user and groups from `subject`, such as `/O=group/CN=user`.
   */
  issue(names: readonly string[], subject?: string): Certificate;
}

function createCertificate(
  subject: string,
  extensions: readonly string[],
  issuer?: Certificate,
): Certificate {
  // An empty configuration keeps the machine's default extensions out.
  const directory = scratchDirectory({ 'openssl.cnf': '[req]\ndistinguished_name=name\n[name]\n' });
  const certFile = join(directory, 'cert.pem');
  const keyFile = join(directory, 'key.pem');
  execFileSync(
    'openssl',
    [
      ...'req -x509 -config openssl.cnf -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(
        ' ',
      ),
      ...['-subj', subject, '-keyout', keyFile, '-out', certFile],
      ...extensions.flatMap((extension) => ['-addext', extension]),
      ...(issuer ? ['-CA', issuer.certFile, '-CAkey', issuer.keyFile] : []),
    ],
    { cwd: directory, stdio: 'pipe' },
  );
  return { cert: readFileSync(certFile, 'utf8'), key: readFileSync(keyFile, 'utf8'), certFile, keyFile };
}

export interface AuthorityOptions {
  /** Makes it an intermediate. */
  readonly issuer?: Certificate;
  /** False leaves them out of it and of what it issues, as old tools did. */
  readonly keyIdentifiers?: boolean;
}

/** A private certificate authority that nothing else trusts. Needs OpenSSL 3. */
export function createAuthority(
  title = `test authority ${randomBytes(4).toString('hex')}`,
  { issuer, keyIdentifiers = true }: AuthorityOptions = {},
): Authority {
  const identifiers = keyIdentifiers ? [] : ['subjectKeyIdentifier=none', 'authorityKeyIdentifier=none'];
  const authority = createCertificate(
    `/CN=${title}`,
    ['basicConstraints=critical,CA:TRUE', 'keyUsage=critical,keyCertSign', ...identifiers],
    issuer,
  );
  return {
    ...authority,
    issue(names: readonly string[], subject = '/CN=test'): Certificate {
      const extensions = ['basicConstraints=CA:FALSE', 'extendedKeyUsage=serverAuth,clientAuth'];
      const alternatives = names.map((name) => `${isIP(name) ? 'IP' : 'DNS'}:${name}`);
      if (names.length > 0) extensions.push(`subjectAltName=${alternatives.join(',')}`);
      return createCertificate(subject, [...extensions, ...identifiers], authority);
    },
  };
}

import { createPrivateKey, X509Certificate } from 'node:crypto';
import { createSecureContext, type TLSSocket } from 'node:tls';
import { messageOf } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import type { Configure, ListenerTls } from '../../chain/plugin.ts';
import { expectArgs, lastOne, onlyArg, readChoice, readOptions } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';

const MAX_PEM_SIZE = 1 << 20;

const showsCertificate = (client: TLSSocket): boolean => client.getPeerX509Certificate() !== undefined;

/** Node can only demand a verified certificate or demand nothing, so the modes between are checked afterwards. */
const CLIENT_AUTH = {
  nocert: { requestCert: false, rejectUnauthorized: false },
  request: { requestCert: true, rejectUnauthorized: false },
  require: { requestCert: true, rejectUnauthorized: false, admits: showsCertificate },
  verify_if_given: {
    requestCert: true,
    rejectUnauthorized: false,
    admits: (client: TLSSocket): boolean => client.authorized || !showsCertificate(client),
  },
  require_and_verify: { requestCert: true, rejectUnauthorized: true },
} satisfies Record<string, ListenerTls>;

type ClientAuth = keyof typeof CLIENT_AUTH;

/** Turns whatever `work` throws into an error about the directive. */
function attempt<T>(directive: Directive, problem: string, remedy: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new CorefileError(directive, `${problem}${messageOf(error)}`, remedy);
  }
}

export const configure: Configure = (directives, block) => {
  const directive = lastOne(directives);
  if (directive.options.some(({ name }) => name === 'acme')) {
    const remedy = 'obtain the certificate elsewhere, such as with cert-manager, and give "tls CERT KEY"';
    throw new CorefileError(directive, 'ACME is not built', remedy);
  }
  const paths = expectArgs(directive, 2, 3, 'tls CERT KEY [CA]').map((path) => block.resolvePath(path));
  let mode = 'nocert' as ClientAuth;
  readOptions(directive, {
    keylog: (line) => block.warn(line, 'no key log is written', 'remove "keylog"'),
    client_auth(line) {
      mode = readChoice(line, onlyArg(line, 'client_auth MODE'), Object.keys(CLIENT_AUTH) as ClientAuth[]);
    },
  });
  const [cert = '', key = '', ca] = paths.map((path) =>
    attempt(directive, '', 'name a PEM file', () => readTextFile(path, MAX_PEM_SIZE)),
  );
  const readCertificate = (pem: string, path: string | undefined): X509Certificate =>
    attempt(
      directive,
      `${path} holds no certificate: `,
      'name a PEM certificate',
      () => new X509Certificate(pem),
    );
  const certificate = readCertificate(cert, paths[0]);
  if (ca !== undefined) readCertificate(ca, paths[2]);
  const settings: ListenerTls = { cert, key, ca, minVersion: 'TLSv1.2', ...CLIENT_AUTH[mode] };
  attempt(directive, `${paths[1]} is not the key of ${paths[0]}: `, 'name its unencrypted PEM key', () => {
    if (!certificate.checkPrivateKey(createPrivateKey(key))) throw new Error('they do not match');
    createSecureContext(settings);
  });

  if (!block.keys.some(({ scheme }) => scheme === 'tls')) {
    block.warn(
      directive,
      'no key of this block starts with tls://, so nothing is encrypted',
      'add one, such as tls://.:853',
    );
  }
  if (ca === undefined && (mode === 'verify_if_given' || mode === 'require_and_verify')) {
    block.warn(
      directive,
      'without a CA file, a certificate from any public authority is accepted',
      'give your CA as the third argument',
    );
  }
  block.settings.tls = settings;
  return undefined;
};

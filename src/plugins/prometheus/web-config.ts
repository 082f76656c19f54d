import { createRequire } from 'node:module';
import { dirname, resolve } from 'node:path';
import type { SecureVersion } from 'node:tls';
import { messageOf } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import type { Block, ListenerTls } from '../../chain/plugin.ts';
import { onlyArg } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';

const MAX_FILE_SIZE = 1 << 20;
/** They tune the connection, and change nothing in who may read the page. */
const TUNING = [
  'http_server_config',
  'rate_limit',
  'cipher_suites',
  'curve_preferences',
  'prefer_server_cipher_suites',
];
const SETTINGS = ['cert', 'key', 'client_ca'].flatMap((name) => [name, `${name}_file`]);
const KNOWN = [...TUNING, ...SETTINGS, 'tls_server_config', 'client_auth_type', 'min_version', 'max_version'];
const VERSIONS: Readonly<Record<string, SecureVersion>> = {
  TLS10: 'TLSv1.2',
  TLS11: 'TLSv1.2',
  TLS12: 'TLSv1.2',
  TLS13: 'TLSv1.3',
};
/** Whether a client needs a certificate of the authority. Anyone can make one that is not verified. */
const CLIENT_AUTH: Readonly<Record<string, boolean>> = {
  NoClientCert: false,
  RequestClientCert: false,
  RequireAnyClientCert: false,
  RequireClientCert: false,
  VerifyClientCertIfGiven: false,
  RequireAndVerifyClientCert: true,
};

/**
 * Reads `tls FILE`, a web configuration as Prometheus's exporters have it. If that restricts access in a way
 * which is not built, the page is withheld: DNS must start, and the page must not lie open.
 */
export function readWebConfig(line: Directive, block: Block): ListenerTls | 'withheld' | undefined {
  const path = block.resolvePath(onlyArg(line, 'tls FILE'));
  try {
    const yaml = createRequire(import.meta.url)('yaml') as typeof import('yaml');
    const document = yaml.parse(readTextFile(path, MAX_FILE_SIZE));
    const settings: Record<string, unknown> = { ...document, ...document?.tls_server_config };
    for (const name of Object.keys(settings)) {
      if (TUNING.includes(name)) block.warn(line, `${name} in ${path} has no effect`, 'remove it');
      if (KNOWN.includes(name)) continue;
      const problem = `${JSON.stringify(name)} in ${path} is not built, so /metrics is not served`;
      block.warn(line, problem, 'remove it, and restrict access with client_ca_file or a network policy');
      return 'withheld';
    }
    if (!settings.tls_server_config) {
      block.warn(line, `${path} has no tls_server_config, so nothing is encrypted`, 'add one');
      return undefined;
    }
    const pem = (name: string): string => {
      const [text, file] = [settings[name], settings[`${name}_file`]];
      if (typeof file === 'string') return readTextFile(resolve(dirname(path), file), MAX_FILE_SIZE);
      if (typeof text === 'string') return text;
      throw new Error(`${name}_file is missing`);
    };
    const verifies = choose(CLIENT_AUTH, settings.client_auth_type ?? 'NoClientCert');
    const tls: ListenerTls = {
      cert: pem('cert'),
      key: pem('key'),
      minVersion: choose(VERSIONS, settings.min_version ?? 'TLS12'),
      maxVersion: choose(VERSIONS, settings.max_version ?? 'TLS13'),
      ...(verifies && { ca: pem('client_ca'), requestCert: true, rejectUnauthorized: true }),
    };
    process.getBuiltinModule('node:tls').createSecureContext(tls);
    return tls;
  } catch (error) {
    const [problem] = messageOf(error).split('\n');
    throw new CorefileError(
      line,
      `${path}: ${problem}`,
      'give a tls_server_config with cert_file and key_file',
    );
  }
}

function choose<T>(choices: Readonly<Record<string, T>>, written: unknown): T {
  if (Object.hasOwn(choices, String(written))) return choices[String(written)] as T;
  throw new Error(`${JSON.stringify(written)} is not one of ${Object.keys(choices).join(', ')}`);
}

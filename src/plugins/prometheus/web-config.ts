import { createRequire } from 'node:module';
import { dirname, resolve } from 'node:path';
import type { SecureVersion } from 'node:tls';
import { messageOf } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import type { ListenerTls } from '../../chain/block-settings.ts';
import type { Block } from '../../chain/plugin.ts';
import { onlyArg } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';

const MAX_FILE_SIZE = 1 << 20;
const SETTINGS = [
  'cert_file',
  'key_file',
  'client_ca_file',
  'client_auth_type',
  'min_version',
  'max_version',
];
const VERSIONS: Readonly<Record<string, SecureVersion>> = { TLS12: 'TLSv1.2', TLS13: 'TLSv1.3' };
const CLIENT_AUTH: Readonly<Record<string, boolean>> = {
  NoClientCert: false,
  RequireAndVerifyClientCert: true,
};

/** Reads `tls FILE`, a web configuration as Prometheus's exporters have it. What it cannot honour, it refuses. */
export function readWebConfig(line: Directive, block: Block): ListenerTls {
  const path = block.resolvePath(onlyArg(line, 'tls FILE'));
  try {
    const yaml = createRequire(import.meta.url)('yaml') as typeof import('yaml');
    const document = onlyKeys(yaml.parse(readTextFile(path, MAX_FILE_SIZE)), ['tls_server_config']);
    const settings = onlyKeys(document.tls_server_config, SETTINGS);
    const file = (name: string): string => {
      if (typeof settings[name] !== 'string') throw new Error(`${name} is missing`);
      return readTextFile(resolve(dirname(path), settings[name]), MAX_FILE_SIZE);
    };
    const verifies = choose(CLIENT_AUTH, settings.client_auth_type ?? 'NoClientCert');
    const tls: ListenerTls = {
      cert: file('cert_file'),
      key: file('key_file'),
      minVersion: choose(VERSIONS, settings.min_version ?? 'TLS12'),
      maxVersion: choose(VERSIONS, settings.max_version ?? 'TLS13'),
      ...(verifies && { ca: file('client_ca_file'), requestCert: true, rejectUnauthorized: true }),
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

function onlyKeys(value: unknown, known: readonly string[]): Record<string, unknown> {
  const unknown = Object.keys(value ?? {}).find((key) => !known.includes(key));
  if (unknown !== undefined) throw new Error(`${JSON.stringify(unknown)} is not one of ${known.join(', ')}`);
  return { ...(value as object) };
}

function choose<T>(choices: Readonly<Record<string, T>>, written: unknown): T {
  if (Object.hasOwn(choices, String(written))) return choices[String(written)] as T;
  throw new Error(`${JSON.stringify(written)} is not one of ${Object.keys(choices).join(', ')}`);
}

import { dirname, resolve } from 'node:path';
import { parse } from 'yaml';
import { messageOf } from '../../base/errors.ts';
import { type Fields, fieldsOf, flagOf, listOf, textOf } from '../../base/json-fields.ts';
import { readTextFile } from '../../base/text-file.ts';
import {
  type Access,
  bearer,
  type Credentials,
  parseServerUrl,
  readBearer,
  readPem,
} from '../../net/credentials.ts';
import { parseProxyUrl } from '../../net/proxy.ts';
import { execPlugin } from './exec-plugin.ts';
import { inClusterAccess } from './settings.ts';

const MAX_KUBECONFIG_BYTES = 4 << 20;

/** Credentials inside the file rotate too. They are taken for as long as it is whole and names the same server. */
export function readKubeconfig(file: string, context?: string): Access {
  let latest = readOnce(file, context);
  function credentials(): ReturnType<Access['credentials']> {
    try {
      const again = readOnce(file, context);
      if (again.server.href === latest.server.href) latest = again;
    } catch {
      // The last credentials may well work still.
    }
    return latest.credentials();
  }
  return { ...latest, credentials };
}

function readOnce(file: string, context: string | undefined): Access {
  const text = readTextFile(file, MAX_KUBECONFIG_BYTES);
  try {
    const config = fieldsOf(parse(text, { logLevel: 'error', merge: true }), 'the file');
    return accessOf(config, dirname(resolve(file)), context);
  } catch (error) {
    // Below its first line, a YAML error quotes the file, which holds secrets.
    throw new Error(`kubeconfig ${file}: ${messageOf(error).replace(/:?\n.*/s, '')}`);
  }
}

function entryOf(config: Fields, kind: 'context' | 'cluster' | 'user', name: unknown): Fields {
  const entries = listOf(config[`${kind}s`], `${kind}s`).map((entry) => fieldsOf(entry, `${kind}s`));
  const entry = entries.find((candidate) => String(candidate.name) === String(name));
  if (entry) return fieldsOf(entry[kind], kind);
  const known = entries.map((candidate) => JSON.stringify(candidate.name)).join(', ') || 'none';
  throw new Error(`there is no ${kind} ${JSON.stringify(name ?? '')}; it has ${known}`);
}

function impersonationOf(user: Fields): Record<string, string[]> {
  const extras = Object.entries(fieldsOf(user['as-user-extra'], 'as-user-extra'));
  const wanted: [string, unknown][] = [
    ['user', user.as && [user.as]],
    ['uid', user['as-uid'] && [user['as-uid']]],
    ['group', user['as-groups']],
    ...extras.map(([key, values]): [string, unknown] => [`extra-${encodeURIComponent(key)}`, values]),
  ];
  const textsOf = (values: unknown): string[] =>
    listOf(values, 'whom to impersonate').map((value) => textOf(value, 'whom to impersonate'));
  return Object.fromEntries(
    wanted.flatMap(([name, values]) => (values ? [[`impersonate-${name}`, textsOf(values)]] : [])),
  );
}

function accessOf(config: Fields, directory: string, contextName: string | undefined): Access {
  const chosen = contextName || config['current-context'];
  // As client-go does.
  if (!chosen && process.env.KUBERNETES_SERVICE_HOST) return inClusterAccess();
  if (!chosen) throw new Error('it has no current-context; set one, or name a context after the file');
  const context = entryOf(config, 'context', chosen);
  const cluster = entryOf(config, 'cluster', context.cluster);
  const user = context.user ? entryOf(config, 'user', context.user) : {};
  if (user['auth-provider'])
    throw new Error('auth-provider is not supported; use a token, a client certificate or an exec plugin');
  if (!cluster.server) throw new Error(`the cluster ${JSON.stringify(context.cluster)} has no server`);

  function pem(fields: Fields, field: string): string | undefined {
    const data = fields[`${field}-data`];
    if (!data) return fields[field] ? readPem(resolve(directory, textOf(fields[field], field))) : undefined;
    const text = Buffer.from(String(data), 'base64').toString();
    if (!text.includes('-----BEGIN ')) throw new Error(`${field}-data is not PEM data in base64`);
    return text;
  }

  function authorization(): string | undefined {
    if (user.tokenFile) return readBearer(resolve(directory, textOf(user.tokenFile, 'tokenFile')));
    if (user.token) return bearer(String(user.token), 'token');
    if (!user.username) return undefined;
    return `Basic ${Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64')}`;
  }

  const stored = (): Credentials => ({
    authorization: authorization(),
    headers: impersonationOf(user),
    ca: pem(cluster, 'certificate-authority'),
    cert: pem(user, 'client-certificate'),
    key: pem(user, 'client-key'),
  });
  const { ca, cert, key } = stored();
  if (!cert !== !key) throw new Error('client-certificate and client-key must be given together');
  const insecure = flagOf(cluster['insecure-skip-tls-verify'], 'insecure-skip-tls-verify', false);
  const server = textOf(cluster.server, 'server');
  const serverName = textOf(cluster['tls-server-name'], 'tls-server-name') || undefined;
  const proxy = textOf(cluster['proxy-url'], 'proxy-url') || undefined;
  const run = user.exec
    ? execPlugin(fieldsOf(user.exec, 'exec'), directory, {
        server,
        'tls-server-name': serverName,
        'proxy-url': proxy,
        'insecure-skip-tls-verify': insecure,
        'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
      })
    : undefined;
  return {
    server: parseServerUrl(server, ca || cert || insecure ? 'https' : 'http'),
    serverName,
    insecure,
    proxy: proxy === undefined ? undefined : parseProxyUrl(proxy),
    authority: ca,
    credentials: run ? async () => ({ ...stored(), ...(await run()) }) : stored,
  };
}

import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { codeOf, messageOf } from '../../base/errors.ts';
import { type Fields, fieldsOf, listOf, textOf } from '../../base/json-fields.ts';
import { bearer, type Credentials } from '../../net/credentials.ts';

const TIME_LIMIT = 30_000;
const MAX_OUTPUT_BYTES = 1 << 20;

/** Checks a kubeconfig's `exec` entry, and gives the function that runs its credential plugin. */
export function execPlugin(exec: Fields, directory: string, cluster: Fields): () => Promise<Credentials> {
  const command = textOf(exec.command, 'exec.command');
  if (!command) throw new Error('exec has no command');
  if (exec.interactiveMode === 'Always')
    throw new Error('the exec plugin wants a terminal, which a server lacks');
  const args = listOf(exec.args, 'exec.args').map(String);
  const variables = listOf(exec.env, 'exec.env').map((entry) => fieldsOf(entry, 'exec.env'));
  const env = {
    ...process.env,
    ...Object.fromEntries(variables.map(({ name, value }) => [name, String(value ?? '')])),
    KUBERNETES_EXEC_INFO: JSON.stringify({
      apiVersion: exec.apiVersion,
      kind: 'ExecCredential',
      spec: { interactive: false, cluster: exec.provideClusterInfo ? cluster : undefined },
    }),
  };
  const path = command.includes('/') ? resolve(directory, command) : command;

  return async () => {
    try {
      const options = {
        env,
        timeout: TIME_LIMIT,
        killSignal: 'SIGKILL',
        maxBuffer: MAX_OUTPUT_BYTES,
      } as const;
      const running = promisify(execFile)(path, args, options);
      running.child.stdin?.end();
      return credentialsOf((await running).stdout);
    } catch (error) {
      const reason =
        codeOf(error) === 'ENOENT' ? 'it is not installed' : messageOf(error).trim().slice(0, 500);
      throw new Error(`the exec plugin ${command} gave no credentials: ${reason}`);
    }
  };
}

function credentialsOf(output: string): Credentials {
  let status: Fields;
  try {
    status = fieldsOf(JSON.parse(output).status, 'status');
  } catch {
    // The parser's own message would quote the output, which may hold a token.
    throw new Error('its output is not an ExecCredential in JSON');
  }
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status;
  if (!token && !(cert && key)) throw new Error('its status has neither a token nor a certificate and key');
  return {
    ...(token ? { authorization: bearer(String(token), 'status.token') } : {}),
    ...(cert && key ? { cert: String(cert), key: String(key) } : {}),
    expiresAt: Date.parse(String(expirationTimestamp)) || Number.POSITIVE_INFINITY,
  };
}

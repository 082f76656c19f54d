import { AdminClient, UnreachableError } from '../admin/client.ts';
import { socketPlaces } from '../admin/socket-files.ts';
import { parseName } from '../wire/name.ts';
import { type Flags, UsageError } from './flags.ts';

/** For every command that asks a running server. */
export const ADMIN_FLAGS = {
  admin: { value: 'PATH', help: "the server's admin socket, if several run here or it was given a path" },
  json: { help: 'print JSON' },
} as const;

async function describeServer(client: AdminClient): Promise<string> {
  const summary = await client.get('status', {}).then(
    ({ pid, corefile, listeners }) =>
      `process ${pid}, ${corefile.path}, ${listeners.map(({ server }) => server).join(' ')}`,
    () => 'does not answer',
  );
  return `  --admin ${client.path}  (${summary})`;
}

/** The server that `--admin` names, or else the only one here. @throws UnreachableError, UsageError */
export async function chosenServer(flags: Flags<'admin'>): Promise<AdminClient> {
  const path = flags.text('admin');
  if (path) return new AdminClient(path);
  const [first, ...others] = await AdminClient.discover();
  if (!first) {
    throw new UnreachableError(
      `no server of this user has a socket in ${socketPlaces().join(' or ')}; run this in the server's container and as its user, or name the socket with --admin`,
    );
  }
  if (others.length === 0) return first;
  const choices = await Promise.all([first, ...others].map(describeServer));
  throw new UsageError(`${choices.length} servers run here; choose one:\n${choices.join('\n')}`);
}

/** The argument NAME, as it was written. @throws UsageError */
export function checkedName(text: string | undefined): string {
  if (!text) throw new UsageError('a NAME is needed');
  if (parseName(text) === undefined) throw new UsageError(`${JSON.stringify(text)} is not a domain name`);
  return text;
}

import { messageOf } from '../../base/errors.ts';
import { type Kind, remedyFor, versionsOf } from '../../cluster/kinds.ts';
import { statusOf } from '../../net/http-errors.ts';
import { wantedBy } from '../../plugins/kubernetes/connect.ts';
import type { ApiReader } from '../common/api-reader.ts';
import type { Examination } from './examination.ts';

export interface ServiceAccount {
  /** Whose credentials they are, in words. */
  readonly title: string;
  /** The user to impersonate. */
  readonly user: string | undefined;
}

const USUAL_KINDS: readonly Kind[] = ['namespaces', 'services', 'endpointslices'];

async function tryEachVersion(api: ApiReader, kind: Kind, headers: Record<string, string>): Promise<void> {
  const versions = versionsOf(kind);
  for (const version of versions) {
    try {
      return await api.tryListAndWatch(kind, headers, version);
    } catch (error) {
      if (statusOf(error) !== 404 || version === versions.at(-1)) throw error;
    }
  }
}

/** Lists and watches each kind that the server needs. Tells whether the API server is there at all. */
export async function checkAccess(
  api: ApiReader,
  account: ServiceAccount,
  examination: Examination,
): Promise<boolean> {
  const { notes, configuration } = examination;
  const options = configuration?.cluster?.options;
  const headers: Record<string, string> =
    account.user === undefined ? {} : { 'impersonate-user': account.user };
  const allowed: Kind[] = [];
  const kinds = options ? wantedBy(options, false).kinds : USUAL_KINDS;
  for (const kind of [...kinds, ...(configuration?.optionalKinds ?? [])]) {
    try {
      await tryEachVersion(api, kind, headers);
      allowed.push(kind);
    } catch (error) {
      const status = statusOf(error);
      const text = `${account.title} cannot list and watch ${kind} at ${api.url}: ${messageOf(error)}`;
      const missing = remedyFor(kind, status);
      if (missing) notes.problem('api', text, missing);
      else {
        const remedy =
          status === 401
            ? 'renew the token or the certificate'
            : 'check the address, the certificate authority, and any network policy on the way';
        notes.problem('api', text, remedy);
        return false;
      }
    }
  }
  if (allowed.length > 0)
    notes.ok('api', `${account.title} can list and watch ${allowed.join(', ')} at ${api.url}`);
  return true;
}

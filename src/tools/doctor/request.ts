import type { AdminClient } from '../../admin/client.ts';
import type { HostPort } from '../../base/address.ts';
import type { ApiSettings } from '../../cluster/api/settings.ts';
import type { ObjectName } from '../../cluster/objects.ts';
import type { Corefile } from '../../corefile/corefile.ts';
import type { LowerName } from '../../wire/name.ts';

/** CoreDNS comes first, since one among the replicas is enough for its incidents to be possible. */
export const PROGRAMS = ['CoreDNS', 'truename'] as const;

export type Program = (typeof PROGRAMS)[number];

/** What the operator has pointed the command at. Nothing else is contacted, but what these name. */
export interface DoctorRequest {
  readonly running: AdminClient | undefined;
  readonly corefile: { readonly name: string; readonly parsed: Corefile } | undefined;
  readonly resolvConf: string | undefined;
  readonly servers: readonly HostPort[];
  readonly replicasOf: ObjectName | undefined;
  readonly metrics: readonly string[];
  readonly logs: readonly string[];
  readonly kubeconfig: ApiSettings['kubeconfig'];
  readonly impersonated: string | undefined;
  readonly names: readonly LowerName[];
  readonly signedName: LowerName | undefined;
  readonly domain: LowerName | undefined;
  readonly program: Program | undefined;
  readonly timeout: number;
  readonly offline: boolean;
}

export const MAX_SERVERS = 16;
export const MAX_NAMES = 10;

import { messageOf } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { ApiReader } from '../common/api-reader.ts';
import type { ServiceAccount } from './api-check.ts';
import type { CorefileSummary } from './configuration.ts';
import type { FindingList } from './findings.ts';
import type { DoctorRequest } from './request.ts';

const NAME_ONE = 'name a kubeconfig with --kubeconfig';

/** With the operator's kubeconfig, or else as the Corefile says. Undefined, and noted, if there is no way. */
export async function openApi(
  { kubeconfig, impersonated: user }: DoctorRequest,
  {
    configuration,
    usesRelay,
  }: { readonly configuration: CorefileSummary | undefined; readonly usesRelay: boolean },
  notes: FindingList,
  runtime: Runtime,
): Promise<{ api: ApiReader; account: ServiceAccount } | undefined> {
  const source = configuration?.cluster?.options?.source;
  const settings = kubeconfig
    ? { kubeconfig }
    : (source?.api ?? (configuration?.optionalKinds.length ? {} : undefined));
  const isPodAccount = !settings?.kubeconfig && !settings?.endpoint;
  let obstacle: string | undefined;
  if (!kubeconfig && usesRelay) obstacle = 'this server is fed by a relay, and needs no access of its own';
  else if (!kubeconfig && source?.manifests) obstacle = `the cluster is read from ${source.manifests}`;
  else if (!settings) obstacle = 'no "kubernetes" directive says how to reach it';
  else if (isPodAccount && !process.env.KUBERNETES_SERVICE_HOST)
    obstacle = "the Corefile uses its pod's account, and this is no pod";
  if (obstacle !== undefined || !settings) {
    notes.skip('api', obstacle ?? '', source?.manifests ? undefined : NAME_ONE);
    return undefined;
  }
  const owner = settings.kubeconfig
    ? `the user of ${settings.kubeconfig.file}`
    : isPodAccount
      ? "this pod's account"
      : 'the Corefile\'s "endpoint"';
  try {
    return { api: await ApiReader.open(settings, runtime), account: { title: user ?? owner, user } };
  } catch (error) {
    notes.problem(
      'api',
      messageOf(error),
      isPodAccount ? 'let the pod mount its service account token' : 'correct the kubeconfig',
    );
    return undefined;
  }
}

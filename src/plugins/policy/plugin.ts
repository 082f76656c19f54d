import { READINESS } from '../../chain/capabilities.ts';
import { FINDINGS } from '../../chain/findings.ts';
import type { Configure, Host } from '../../chain/plugin.ts';
import { DEFAULT_PATIENCE } from '../../cluster/outage.ts';
import { WORKLOADS, type Workloads } from '../../cluster/workloads.ts';
import { theSameOne } from '../../corefile/arguments.ts';
import { Audit } from './audit.ts';
import { readPolicy } from './options.ts';
import { PLUGIN, Policy } from './policy.ts';
import { gate, replyGuard, upstreamGuard } from './steps.ts';

/** Without the pods nearly every query would fail, so the server is not ready, and a reload keeps the old Corefile. */
function awaitPods(host: Host, workloads: Workloads): void {
  host.provide(READINESS, { plugin: PLUGIN, isReady: () => workloads.isSynced });
  if (workloads.isSynced) return;
  const describe = (): string => 'the pods and namespaces that "policy" needs';
  host.need({ met: workloads.whenSynced, patience: DEFAULT_PATIENCE, describe });
}

export const configure: Configure = (directives) => {
  const options = readPolicy(theSameOne(directives));
  return async (host) => {
    const workloads = host.provided(WORKLOADS)[0] as Workloads;
    const audit = options.audit
      ? await host.share('policy audit', (runtime) => new Audit(runtime))
      : undefined;
    const policy = new Policy(options, workloads, audit, host);
    if (audit) host.provide(FINDINGS, { topic: 'audit', find: (inquiry) => audit.find(inquiry) });
    else awaitPods(host, workloads);
    host.use(gate(policy));
    host.use(replyGuard(policy), 'policy/replies');
    host.use(upstreamGuard(policy), 'policy/upstream');
  };
};

import { messageOf } from '../../base/errors.ts';
import { type ResolvConf, readResolvConf } from '../../net/resolv-conf.ts';
import { counted, someOf } from '../common/words.ts';
import type { FindingList } from './findings.ts';

/** The C libraries, and so the kubelet, use no more. */
const MAX_NAMESERVERS = 3;

/** Checks a resolv.conf that `forward` reads. Whether its servers answer, or loop, is checked with the upstreams. */
export function checkResolvConf(path: string, domain: string, notes: FindingList): void {
  let file: ResolvConf;
  try {
    file = readResolvConf(path);
  } catch (error) {
    notes.problem('resolvConf', messageOf(error), "name a copy of the server's file with --resolv-conf");
    return;
  }
  const { nameservers, search, problems } = file;
  for (const problem of problems.slice(0, MAX_NAMESERVERS)) {
    notes.warn('resolvConf', `${path}, ${problem}`, 'correct or delete the line');
  }
  if (nameservers.length === 0) {
    notes.problem(
      'resolvConf',
      `${path} names no server`,
      'add a "nameserver" line to the file that the kubelet hands out',
    );
    return;
  }
  if (search.some((entry) => `${entry.replace(/\.$/, '')}.`.toLowerCase() === `svc.${domain}`)) {
    const text = `${path} is that of an ordinary pod, so it names the cluster's own DNS`;
    const remedy =
      'give the DNS pods "dnsPolicy: Default"; if this is another pod, name their file with --resolv-conf';
    notes.problem('resolvConf', text, remedy);
    notes.clue('loop', 'possible', text, remedy);
    return;
  }
  if (nameservers.length > MAX_NAMESERVERS) {
    notes.warn(
      'resolvConf',
      `${path} names ${nameservers.length} servers, and the kubelet hands a pod only the first ${MAX_NAMESERVERS}`,
      `keep ${MAX_NAMESERVERS}, or name them all in "forward"`,
    );
  }
  notes.ok('resolvConf', `${path} names ${counted(nameservers.length, 'server')}: ${someOf(nameservers)}`);
}

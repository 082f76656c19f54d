import { writeFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { codeOf, messageOf } from '../base/errors.ts';
import type { IpFamily } from './iptables.ts';
import { listeningList } from './rules.ts';
import { SetupError } from './setup-errors.ts';

/** Renews or clears the mark by which the rules hand queries for `address` to this node's server. */
export function setMark(address: string, wanted: boolean): void {
  const path = `/proc/net/xt_recent/${listeningList(isIP(address) as IpFamily)}`;
  try {
    writeFileSync(path, `${wanted ? '+' : '-'}${address}\n`, { flag: 'r+' });
  } catch (error) {
    // The list exists only while a rule uses it.
    if (codeOf(error) !== 'ENOENT') throw new SetupError('iptables', messageOf(error));
  }
}

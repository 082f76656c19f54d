import { readFileSync } from 'node:fs';
import { type ProgramResult, runProgram } from './run-program.ts';
import { SetupError } from './setup-errors.ts';

export type IpFamily = 4 | 6;
export type BackEnd = 'nft' | 'legacy';

const LOCK_WAIT_SECONDS = '5';
const BUILT_IN = /^(PREROUTING|INPUT|FORWARD|OUTPUT|POSTROUTING|)$/;
/** kubelet and kube-proxy keep these chains in the back end that they use. */
const KUBERNETES_CHAINS = /^-N KUBE-(IPTABLES-HINT|KUBELET-CANARY|PROXY-CANARY)$/;

/**
 * One back end for one address family. Everything goes through `iptables-restore --noflush`, which
 * changes a table in one step and lists single chains, so a large cluster's tables are never dumped.
 */
export class Iptables {
  readonly family: IpFamily;
  readonly backEnd: BackEnd;

  constructor(family: IpFamily, backEnd: BackEnd) {
    this.family = family;
    this.backEnd = backEnd;
  }

  /** Merely listing a legacy table creates it, and other programs then take that for a sign of use. */
  mayHave(table: string): boolean {
    if (this.backEnd === 'nft') return true;
    try {
      const names = readFileSync(`/proc/net/${this.family === 4 ? 'ip' : 'ip6'}_tables_names`, 'utf8');
      return names.split('\n').includes(table);
    } catch {
      return false;
    }
  }

  /**
   * The chains as `iptables -S` prints them, up to the first one that does not exist. An empty name
   * stands for the whole table. A built-in chain is left out if it holds a rule that only nft can show.
   */
  async list(table: string, chains: readonly string[]): Promise<string[]> {
    if (chains.length === 0) return [];
    const outcome = await this.#restore(
      table,
      chains.map((chain) => `-S ${chain}`),
    );
    const lines = outcome.output.split('\n').filter((line) => line.startsWith('-'));
    if (outcome.status === 0) return lines;
    const listed = lines.filter((line) => !line.startsWith('-A ')).length;
    const isBuiltIn = BUILT_IN.test(chains[listed] ?? '');
    if (outcome.status === -1 || (isBuiltIn && !outcome.complaint.includes('is incompatible')))
      throw this.#failure(`list the ${table} table`, outcome);
    return isBuiltIn ? [...lines, ...(await this.list(table, chains.slice(listed + 1)))] : lines;
  }

  /** `rule` begins with its chain. It is found even where the chain cannot be listed. */
  async has(table: string, rule: string): Promise<boolean> {
    const outcome = await this.#restore(table, [`-C ${rule}`]);
    if (outcome.wasCut) throw this.#failure(`check the ${table} table`, outcome);
    return outcome.status === 0;
  }

  /** Applies all of `commands` or none. */
  async change(table: string, commands: readonly string[]): Promise<void> {
    if (commands.length === 0) return;
    const outcome = await this.#restore(table, commands);
    if (outcome.status !== 0) throw this.#failure(`change the ${table} table`, outcome);
  }

  #restore(table: string, commands: readonly string[]): Promise<ProgramResult> {
    const program = `${this.family === 4 ? 'iptables' : 'ip6tables'}-${this.backEnd}-restore`;
    const input = [`*${table}`, ...commands, 'COMMIT', ''].join('\n');
    return runProgram(program, ['--noflush', '--wait', LOCK_WAIT_SECONDS], input);
  }

  #failure(action: string, { complaint }: ProgramResult): SetupError {
    const type = complaint.includes('xtables lock') ? 'iptables_lock' : 'iptables';
    return new SetupError(type, `cannot ${action}: ${complaint}`);
  }
}

/** How sure it is that the host uses this back end. Below zero, the back end does not work. */
async function signsOfUse(iptables: Iptables): Promise<number> {
  const list = async (table: string, ...chains: string[]): Promise<string[]> =>
    iptables.mayHave(table) ? iptables.list(table, chains) : [];
  try {
    if ((await list('mangle', '')).some((line) => KUBERNETES_CHAINS.test(line))) return Number.MAX_VALUE;
    const lines = [
      ...(await list('nat', 'PREROUTING', 'OUTPUT', 'POSTROUTING')),
      ...(await list('filter', 'INPUT', 'FORWARD', 'OUTPUT')),
    ];
    return lines.filter((line) => line.startsWith('-A ')).length;
  } catch {
    return -1;
  }
}

/** The back end that holds Kubernetes' own chains; failing that the busier one; failing that nft. */
export async function detectBackEnd(family: IpFamily): Promise<BackEnd> {
  const nft = await signsOfUse(new Iptables(family, 'nft'));
  const legacy = await signsOfUse(new Iptables(family, 'legacy'));
  return legacy > nft ? 'legacy' : 'nft';
}

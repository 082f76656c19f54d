import { type HostPort, parseHostPort } from '../base/address.ts';
import { type FallbackPlan, fallbackScript, familyWord, TABLE } from './fallback-rules.ts';
import type { IpFamily } from './iptables.ts';
import { runProgram } from './run-program.ts';
import { SetupError } from './setup-errors.ts';

/** Empty if it does not exist or the node has no nftables. @throws if nft does not finish. */
export async function listNftTable(family: IpFamily, name: string): Promise<string> {
  const { wasCut, output, complaint } = await runProgram('nft', [
    '--terse',
    'list',
    'table',
    familyWord(family),
    name,
  ]);
  if (wasCut) throw new SetupError('iptables', `cannot list the table ${name}: ${complaint}`);
  return output;
}

async function apply(script: string): Promise<void> {
  const { status, complaint } = await runProgram('nft', ['--file', '-'], script);
  if (status !== 0)
    throw new SetupError('iptables', `cannot change the fallback's rules: ${complaint.slice(0, 500)}`);
}

/** Keeps one family's table of nftables as planned. */
export class FallbackTable {
  readonly #family: IpFamily;
  /** What was asked for and how nft then printed it. */
  #installed: { readonly script: string; readonly listing: string | undefined } | undefined;

  constructor(family: IpFamily) {
    this.#family = family;
  }

  /** Tells whether rules that had been installed were found changed. */
  async ensure(plan: FallbackPlan): Promise<boolean> {
    const script = fallbackScript(plan);
    const damaged = this.#installed !== undefined && this.#installed.listing !== (await this.#list());
    if (!damaged && script === this.#installed?.script) return false;
    this.#installed = undefined;
    await apply(script);
    const listing = await this.#list();
    // A flush between the change and the listing must not become the state that is kept.
    this.#installed = { script, listing: listing.includes('@diverted') ? listing : undefined };
    return damaged;
  }

  /** The servers that the rules in place name, which may be an earlier process's. */
  async targets(): Promise<HostPort[]> {
    const lines = (await this.#list()).split('\n').filter((line) => !line.includes(' daddr '));
    return lines.flatMap((line) => parseHostPort(/dnat to (\S+)/.exec(line)?.[1] ?? '') ?? []);
  }

  async remove(): Promise<void> {
    if (await this.#list()) await apply(`delete table ${familyWord(this.#family)} ${TABLE}\n`);
    this.#installed = undefined;
  }

  #list(): Promise<string> {
    return listNftTable(this.#family, TABLE);
  }
}

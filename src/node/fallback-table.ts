import { type HostPort, parseHostPort } from '../base/address.ts';
import { type FallbackPlan, fallbackScript, familyWord, TABLE } from './fallback-rules.ts';
import type { IpFamily } from './iptables.ts';
import { runProgram } from './run-program.ts';
import { SetupError } from './setup-errors.ts';

/**
 * Before a change, nft reads the sets of every table, and the image's 1.0.6 crashes on one that 1.1.2 or
 * later has made. A last command that lists our table makes it read that table alone. A newer nft is no way
 * out: our sets would crash the older one in kube-proxy's image.
 */
async function apply(table: string, script: string): Promise<void> {
  const { status, complaint } = await runProgram(
    'nft',
    ['--terse', '--file', '-'],
    `${script}list table ${table}\n`,
  );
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
    await apply(this.#name, script);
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
    this.#installed = undefined;
    if (!(await this.#list())) return;
    const deletion = `delete table ${this.#name}\n`;
    if ((await runProgram('nft', ['--file', '-'], deletion)).status === 0) return;
    // Where nft needs the listing of `apply`, a table must be left to list. Linux drops an owned one as nft exits.
    await apply(this.#name, `${deletion}add table ${this.#name} { flags owner; }\n`);
  }

  get #name(): string {
    return `${familyWord(this.#family)} ${TABLE}`;
  }

  /** Empty if it does not exist or the node has no nftables. @throws if nft does not finish. */
  async #list(): Promise<string> {
    const { wasCut, output, complaint } = await runProgram('nft', [
      '--terse',
      'list',
      'table',
      familyWord(this.#family),
      TABLE,
    ]);
    if (wasCut) throw new SetupError('iptables', `cannot list the table ${TABLE}: ${complaint}`);
    return output;
  }
}

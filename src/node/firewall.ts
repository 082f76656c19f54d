import type { Logger } from '../base/log.ts';
import type { Iptables } from './iptables.ts';
import {
  type Hook,
  type IptablesLayout,
  type Matches,
  OLD_NAT,
  type RulePlan,
  rulesFor,
  TABLES,
} from './rules.ts';
import { SetupError } from './setup-errors.ts';

/** node-cache's rules skip conntrack whether or not anything listens, so they must not stay. */
const PREDECESSOR = /--comment "NodeLocal DNS Cache: (skip conntrack|allow DNS traffic)"/;

const ALL_MATCHES: Matches = { socket: true, recent: true };
/** Tried in turn on a kernel that refuses the full rules. */
const LESSER_KERNELS: readonly { matches: Matches; loss: string }[] = [
  {
    matches: { socket: true, recent: false },
    loss: 'the kernel has no "recent" match (xt_recent), so host-network clients have no fallback',
  },
  {
    matches: { socket: false, recent: true },
    loss: 'the kernel has no "socket" match (xt_socket), so the fallback begins only 3 s after a crash',
  },
  {
    matches: { socket: false, recent: false },
    loss: 'the kernel has no "socket" match (xt_socket) and no "recent" match (xt_recent), so a crash has no fallback',
  },
];

const isOurs = (line: string): boolean => / TRUENAME-[A-Z]+\b/.test(line);
const isOutside = (line: string): boolean => /^-A (?!TRUENAME-)/.test(line);
const toDeletion = (line: string): string => line.replace(/^-A /, '-D ');
const jumpOf = ({ from, to }: Hook): string => `${from} -j ${to}`;

/** Keeps one family's iptables rules in one back end as planned. */
export class Firewall {
  readonly iptables: Iptables;
  readonly #log: Logger;
  #matches = ALL_MATCHES;
  /** For each table, what was asked for and how iptables then printed it, which is never quite the same. */
  readonly #installed = new Map<string, { readonly rules: string; readonly listing: string | undefined }>();

  constructor(iptables: Iptables, log: Logger) {
    this.iptables = iptables;
    this.#log = log;
  }

  /** Whether the rules stop skipping conntrack when the server is gone. */
  get letsGo(): boolean {
    return this.#matches.socket || this.#matches.recent;
  }

  /** Tells whether rules that had been installed were found changed. */
  async ensure(plan: RulePlan): Promise<boolean> {
    let damaged = false;
    for (const table of TABLES) {
      const found = await this.#list(table);
      const installed = this.#installed.get(table.name);
      const intact = installed?.listing === found.join('\n');
      if (intact && installed.rules === rulesFor(table, plan, this.#matches).join('\n')) continue;
      damaged ||= installed !== undefined && !intact;
      const rules = await this.#install(table, plan, found);
      const listing = await this.#list(table);
      // A flush between the change and the listing must not become the state that is kept.
      const isWhole =
        listing.filter((line) => line.startsWith('-A ')).length >= rules.length + table.hooks.length;
      this.#installed.set(table.name, {
        rules: rules.join('\n'),
        listing: isWhole ? listing.join('\n') : undefined,
      });
    }
    return damaged;
  }

  /** Removes our rules and node-cache's. */
  async remove(tables: readonly IptablesLayout[] = [OLD_NAT, ...TABLES]): Promise<void> {
    for (const table of tables.toReversed()) {
      this.#installed.delete(table.name);
      if (!this.iptables.mayHave(table.name)) continue;
      let found = await this.#list(table);
      if (found.length === 0) continue;
      // In a chain that cannot be listed, the copies of a jump show one at a time.
      for (; found.some(isOutside); found = await this.#list(table)) {
        await this.iptables.change(table.name, found.filter(isOutside).map(toDeletion));
      }
      await this.iptables.change(table.name, [
        ...table.chains.map((chain) => `:${chain} - [0:0]`),
        ...table.chains.map((chain) => `-X ${chain}`),
      ]);
    }
  }

  /** Our rules and node-cache's. */
  async #list({ name, hooks, chains }: IptablesLayout): Promise<string[]> {
    const lines = await this.iptables.list(name, [...hooks.map(({ from }) => from), ...chains]);
    for (const hook of hooks) {
      const wasListed = lines.some((line) => line.startsWith(`-P ${hook.from} `));
      if (!wasListed && (await this.iptables.has(name, jumpOf(hook)))) lines.push(`-A ${jumpOf(hook)}`);
    }
    return lines.filter((line) => isOurs(line) || PREDECESSOR.test(line));
  }

  async #install(table: IptablesLayout, plan: RulePlan, found: readonly string[]): Promise<string[]> {
    const attempt = async (matches: Matches): Promise<string[]> => {
      const rules = rulesFor(table, plan, matches);
      await this.iptables.change(table.name, [
        ...table.chains.map((chain) => `:${chain} - [0:0]`),
        ...rules,
        ...table.hooks.map(jumpOf).flatMap((jump) => (found.includes(`-A ${jump}`) ? [] : `-I ${jump}`)),
        ...found.filter((line) => PREDECESSOR.test(line)).map(toDeletion),
      ]);
      this.#matches = matches;
      return rules;
    };
    if (table.name !== 'raw') return attempt(this.#matches);
    try {
      return await attempt(ALL_MATCHES);
    } catch (error) {
      if (!(error instanceof SetupError) || error.type === 'iptables_lock') throw error;
      // A passing failure, such as a clash with another writer, must not cost the fallback.
      for (const { matches, loss } of [{ matches: ALL_MATCHES, loss: '' }, ...LESSER_KERNELS]) {
        const rules = await attempt(matches).catch(() => undefined);
        if (rules === undefined) continue;
        if (loss) this.#log.warning(`node: ${loss}; load the module and restart this server`);
        return rules;
      }
      throw error;
    }
  }
}

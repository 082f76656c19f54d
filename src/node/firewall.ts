import { writeFileSync } from 'node:fs';
import { type HostPort, parseHostPort } from '../base/address.ts';
import { codeOf, messageOf } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import type { Iptables } from './iptables.ts';
import {
  CENTRAL,
  listeningList,
  type Matches,
  type RulePlan,
  rulesFor,
  TABLES,
  type TableLayout,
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
    matches: { socket: false, recent: false },
    loss: 'the kernel has no "socket" match (xt_socket), so queries have no fallback while this server is down',
  },
];

const isOurs = (line: string): boolean => / TRUENAME-[A-Z]+\b/.test(line);
const toDeletion = (line: string): string => line.replace(/^-A /, '-D ');

/** The targets of the DNAT rules among `lines`. */
export function natTargets(lines: readonly string[]): HostPort[] {
  const texts = new Set(lines.map((line) => /--to-destination (\S+)/.exec(line)?.[1] ?? ''));
  return [...texts].flatMap((text) => parseHostPort(text) ?? []);
}

/** Keeps one family's rules in one back end as planned. */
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
  async remove(): Promise<void> {
    for (const table of TABLES.toReversed()) {
      if (!this.iptables.mayHave(table.name)) continue;
      const found = await this.#list(table);
      if (found.length === 0) continue;
      await this.iptables.change(table.name, [
        ...table.chains.map((chain) => `:${chain} - [0:0]`),
        ...found.filter((line) => /^-A (?!TRUENAME-)/.test(line)).map(toDeletion),
        ...table.chains.map((chain) => `-X ${chain}`),
      ]);
    }
    this.#installed.clear();
  }

  /** Where the rules that are in place, perhaps an earlier process's, send queries. */
  async currentCentral(): Promise<HostPort[]> {
    return natTargets(await this.iptables.list('nat', [CENTRAL]));
  }

  /** Lets host-network clients ask `address` here, or sends them to the central servers. */
  markListening(address: string, listening: boolean): void {
    const path = `/proc/net/xt_recent/${listeningList(this.iptables.family)}`;
    try {
      writeFileSync(path, `${listening ? '+' : '-'}${address}\n`, { flag: 'r+' });
    } catch (error) {
      // The list exists only while a rule uses it.
      if (codeOf(error) !== 'ENOENT') throw new SetupError('iptables', messageOf(error));
    }
  }

  /** Our rules and node-cache's. */
  async #list(table: TableLayout): Promise<string[]> {
    const lines = await this.iptables.list(table.name, [
      ...table.hooks.map(({ from }) => from),
      ...table.chains,
    ]);
    return lines.filter((line) => isOurs(line) || PREDECESSOR.test(line));
  }

  async #install(table: TableLayout, plan: RulePlan, found: readonly string[]): Promise<string[]> {
    const attempt = async (matches: Matches): Promise<string[]> => {
      const rules = rulesFor(table, plan, matches);
      await this.iptables.change(table.name, [
        ...table.chains.map((chain) => `:${chain} - [0:0]`),
        ...rules,
        ...table.hooks
          .filter(({ from, to }) => !found.includes(`-A ${from} -j ${to}`))
          .map(({ from, to }) => `${table.first ? '-I' : '-A'} ${from} -j ${to}`),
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

import type { Address } from '../../base/address.ts';
import type { DataFiles } from '../../base/data-files.ts';
import { codeOf, messageOf } from '../../base/errors.ts';
import { watchFile } from '../../base/file-watch.ts';
import type { Configure, Host } from '../../chain/plugin.ts';
import { onlyOne } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';
import { answerFromHosts, HOSTS_VERSION } from './answer.ts';
import { HostTable, parseHostAddress } from './host-table.ts';
import { readHostsFile } from './hosts-file.ts';
import { type HostsOptions, readHostsOptions } from './options.ts';

interface Loaded {
  readonly table: HostTable;
  /** The file's, in seconds since the epoch. */
  readonly modifiedAt?: number | undefined;
}

type OnSkippedLine = (line: Directive, problem: string) => void;

function addInline(table: HostTable, options: HostsOptions, onSkip?: OnSkippedLine): HostTable {
  for (const line of options.inline) {
    for (const name of line.args) {
      const reason = table.add(parseHostAddress(line.name) as Address, name);
      if (reason)
        onSkip?.(
          line,
          `${JSON.stringify(name)} is ${reason === 'invalid' ? 'not a host name' : 'outside the zones of "hosts"'}`,
        );
    }
  }
  return table;
}

/** @throws FileError */
async function load(
  options: HostsOptions,
  files: DataFiles,
  warn: (problem: string) => void,
): Promise<Loaded> {
  const table = new HostTable(options.zones, options.reverse);
  const { path } = options;
  for (const problem of await files.load(path, (read) => readHostsFile(path, table, read))) warn(problem);
  return { table: addInline(table, options), modifiedAt: files.source.modifiedAt(path) };
}

function publishMetrics({ metrics }: Host, path: string, { table, modifiedAt }: Loaded): void {
  const entries = metrics.gauge({
    name: 'coredns_hosts_entries',
    help: 'Entries from the hosts file and the Corefile, reverse ones included.',
    labels: ['hostsfile'],
  });
  const timestamp = metrics.gauge({
    name: 'coredns_hosts_reload_timestamp_seconds',
    help: 'When the hosts file that was read last had been modified.',
  });
  entries.with(path).value = table.size;
  timestamp.with().value = modifiedAt ?? timestamp.with().value;
}

export const configure: Configure = async (directives, block) => {
  const directive = onlyOne(directives);
  const options = readHostsOptions(directive, block);
  const inlineOnly = addInline(new HostTable(options.zones, options.reverse), options, (line, problem) =>
    block.warn(line, problem, 'correct or remove it, since it is never served'),
  );
  const { files } = block;
  const stamp = files.source.stampOf(options.path);
  let current = await load(options, files, (problem) =>
    block.warn(directive, problem, 'correct the file'),
  ).catch((error): Loaded => {
    // On a reload, the running configuration holds the entries and can go on serving them.
    if (codeOf(error) === 'ENOMEM') throw new CorefileError(directive, messageOf(error), 'then try again');
    block.warn(directive, messageOf(error), 'only inline entries are served until the file can be read');
    return { table: inlineOnly };
  });

  return (host) => {
    host.use(
      (next) => (query, trail) => answerFromHosts(current.table, options, query, trail) ?? next(query, trail),
    );
    host.onServing(() => publishMetrics(host, options.path, current));
    if (options.reload === 0) return;

    async function reload(): Promise<void> {
      try {
        current = await load(options, files, (problem) => host.log.warning(problem));
        host.versions.bump(HOSTS_VERSION);
        publishMetrics(host, options.path, current);
      } catch (error) {
        host.log.warning(`${messageOf(error)}; the entries read before are still served`);
      }
    }
    const timer = watchFile(host.clock, options.path, options.reload, reload, stamp, files.source.stampOf);
    host.onStop(() => timer.cancel());
  };
};

import { resolve } from 'node:path';
import { DataFiles, type FileSource, type TextKeeper } from '../base/data-files.ts';
import { CLIENT_USE } from '../chain/capabilities.ts';
import { type ClientUse, traitsOf } from '../chain/order.ts';
import type { Block, BlockSettings, Fact, Start } from '../chain/plugin.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import { type Directive, warningInto, wordsOf } from '../corefile/directive.ts';
import type { Problems } from '../corefile/problems.ts';
import { type Directives, IGNORED_DIRECTIVES, REFUSED_DIRECTIVES } from './directives.ts';
import { modernise } from './legacy.ts';

export interface PluginPlan {
  readonly name: string;
  readonly directive: Directive;
  readonly start: Start;
}

/** A server block whose directives have been checked but not started. */
export interface BlockPlan {
  readonly source: ServerBlock;
  readonly settings: BlockSettings;
  /** In chain order. */
  readonly plugins: readonly PluginPlan[];
  /** Those of `source`, with old forms put into today's. */
  readonly directives: readonly Directive[];
  /** By the directive's name. */
  readonly files: ReadonlyMap<string, DataFiles>;
  /** Of each of its directives that is built. */
  readonly clientUses: readonly ClientUse[];
  readonly facts: Block['facts'];
}

export interface PlanSettings {
  readonly known: Directives;
  /** The base of relative paths where a block has no `root`. */
  readonly workingDirectory: string;
  readonly disk: FileSource;
  readonly keeper: TextKeeper | undefined;
}

export async function planBlock(
  source: ServerBlock,
  { known, workingDirectory, disk, keeper }: PlanSettings,
  problems: Problems,
  isServerWide = false,
): Promise<BlockPlan> {
  const directives = modernise(
    source.directives.map((line) => withKnownName(line, known, problems)),
    problems,
  ).map((line) => warningInto(problems.warnings, line));
  for (const directive of directives) {
    if (!known.order.includes(directive.name)) reportUnknown(directive, problems);
  }
  const settings: BlockSettings = {
    bindAddresses: [],
    tcpLimits: {},
    workers: 0,
    tls: undefined,
    view: undefined,
    root: source.remote?.root ?? workingDirectory,
    allowsAnyClass: false,
  };
  const published: (readonly [Fact<unknown>, unknown])[] = [];
  const checks: (() => void)[] = [];
  const block: Omit<Block, 'files'> = {
    keys: source.keys,
    zones: [...new Set(source.keys.map(({ zone }) => zone))],
    settings,
    directives: known.order.filter((name) => directives.some((line) => line.name === name)),
    publish: (fact, value) => void published.push([fact, value]),
    facts: <T>(fact: Fact<T>) => published.filter(([key]) => key === fact).map(([, value]) => value as T),
    whenConfigured: (check) => void checks.push(check),
    load: (name) => known.load(name),
    labelsUnder: (prefix) => labelsUnder(prefix, directives),
    resolvePath: (path) => resolve(settings.root, path),
    warn: (line, problem, remedy) => problems.warn(line, problem, remedy),
  };
  const plugins: PluginPlan[] = [];
  const clientUses: ClientUse[] = [];
  const filesByName = new Map<string, DataFiles>();
  for (const name of block.directives) {
    if ((traitsOf(name).isServerWide ?? false) !== isServerWide) continue;
    const uses = directives.filter((line) => line.name === name);
    const directive = uses[0] as Directive;
    const files = new DataFiles(source.remote?.files ?? disk, keeper);
    filesByName.set(name, files);
    const earlier = block.facts(CLIENT_USE).length;
    try {
      const configure = await known.load(name);
      const start = await configure(uses, { ...block, files });
      if (start) plugins.push({ name, directive, start });
    } catch (error) {
      problems.caught(directive, error);
    }
    clientUses.push(traitsOf(name).client ?? block.facts(CLIENT_USE)[earlier] ?? 'judged');
  }
  for (const check of checks) check();
  return { source, settings, plugins, directives, files: filesByName, clientUses, facts: block.facts };
}

/** The lines of the server-wide directives, and a line for each one that they imply. */
export function serverWideLines(blocks: readonly Pick<ServerBlock, 'directives'>[]): Directive[] {
  const lines = blocks.flatMap(({ directives }) =>
    directives.filter(({ name }) => traitsOf(name).isServerWide),
  );
  for (const { file, line, name } of [...lines]) {
    const { implies } = traitsOf(name);
    if (implies && !lines.some((other) => other.name === implies))
      lines.push({ file, line, name: implies, plugin: implies, args: [], options: [] });
  }
  return lines;
}

/** Any directive may name a label, in a format, an expression or a template. */
function labelsUnder(prefix: string, directives: readonly Directive[]): string[] {
  const rests = directives.flatMap(wordsOf).flatMap((word) => word.split(prefix).slice(1));
  return [...new Set(rests.flatMap((rest) => /^[\w./-]+/.exec(rest) ?? []))];
}

function reportUnknown(directive: Directive, problems: Problems): void {
  const { name } = directive;
  if (Object.hasOwn(IGNORED_DIRECTIVES, name)) {
    problems.warn(
      directive,
      'this directive is not built and has no effect',
      IGNORED_DIRECTIVES[name] as string,
    );
  } else if (Object.hasOwn(REFUSED_DIRECTIVES, name)) {
    const problem = 'this directive is not built, and what clients get would differ without it';
    problems.fail(directive, problem, REFUSED_DIRECTIVES[name] as string);
  } else {
    const remedy = 'check its spelling and its braces; "truename -plugins" lists the directives';
    problems.fail(directive, `unknown directive ${JSON.stringify(name)}`, remedy);
  }
}

/** CoreDNS hands the words after a closing brace to the same directive, which takes the first for its name. */
function withKnownName(line: Directive, known: Directives, problems: Problems): Directive {
  const { name, follows } = line;
  if (follows === undefined || known.order.includes(name)) return line;
  const repeat = { ...line, name: follows, plugin: follows };
  problems.warn(repeat, `${JSON.stringify(name)} after "}" is read as "${follows}" once more`, 'remove it');
  return repeat;
}

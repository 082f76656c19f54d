import { resolve } from 'node:path';
import { DataFiles, DISK } from '../base/data-files.ts';
import type { BlockSettings } from '../chain/block-settings.ts';
import type { Block, Start } from '../chain/plugin.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import { type Directive, warningInto } from '../corefile/directive.ts';
import type { Directives } from './directives.ts';
import type { Findings } from './findings.ts';
import { modernise } from './legacy.ts';
import { IGNORED_DIRECTIVES, REFUSED_DIRECTIVES } from './unbuilt-directives.ts';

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
}

export interface PlanSettings {
  readonly known: Directives;
  /** The base of relative paths where a block has no `root`. */
  readonly workingDirectory: string;
  /** Told when a directive has taken up a data file. With it, the files' text is kept. */
  readonly onDataChange?: (() => void) | undefined;
}

export async function planBlock(
  source: ServerBlock,
  { known, workingDirectory, onDataChange }: PlanSettings,
  findings: Findings,
): Promise<BlockPlan> {
  const directives = modernise(
    source.directives.map((line) => withKnownName(line, known, findings)),
    findings,
  ).map((line) => warningInto(findings.warnings, line));
  for (const directive of directives) {
    if (!known.order.includes(directive.name)) reportUnknown(directive, findings);
  }
  const settings: BlockSettings = {
    bindAddresses: [],
    tcpLimits: {},
    udpSockets: 1,
    tls: undefined,
    view: undefined,
    root: source.remote?.root ?? workingDirectory,
    allowsAnyClass: false,
  };
  const block = blockOf(source, directives, settings, findings);
  const plugins: PluginPlan[] = [];
  const filesByName = new Map<string, DataFiles>();
  for (const name of known.order) {
    const uses = block.directives(name);
    const [directive] = uses;
    if (!directive) continue;
    const files = new DataFiles(block.files.source, onDataChange);
    filesByName.set(name, files);
    try {
      const configure = await known.load(name);
      const start = await configure(uses, { ...block, files });
      if (start) plugins.push({ name, directive, start });
    } catch (error) {
      findings.caught(directive, error);
    }
  }
  return { source, settings, plugins, directives, files: filesByName };
}

/** A server block as its directives see it. */
export function blockOf(
  source: ServerBlock,
  directives: readonly Directive[],
  settings: BlockSettings,
  findings: Findings,
): Block {
  return {
    keys: source.keys,
    zones: [...new Set(source.keys.map(({ zone }) => zone))],
    settings,
    directives: (name) => directives.filter((directive) => directive.name === name),
    resolvePath: (path) => resolve(settings.root, path),
    files: new DataFiles(source.remote?.files ?? DISK),
    warn: (line, problem, remedy) => findings.warn(line, problem, remedy),
  };
}

function reportUnknown(directive: Directive, findings: Findings): void {
  const { name } = directive;
  if (Object.hasOwn(IGNORED_DIRECTIVES, name)) {
    findings.warn(
      directive,
      'this directive is not built and has no effect',
      IGNORED_DIRECTIVES[name] as string,
    );
  } else if (Object.hasOwn(REFUSED_DIRECTIVES, name)) {
    const problem = 'this directive is not built, and answers would differ without it';
    findings.error(directive, problem, REFUSED_DIRECTIVES[name] as string);
  } else {
    const remedy = 'check its spelling and its braces; "truename -plugins" lists the directives';
    findings.error(directive, `unknown directive ${JSON.stringify(name)}`, remedy);
  }
}

/** CoreDNS hands the words after a closing brace to the same directive, which takes the first for its name. */
function withKnownName(line: Directive, known: Directives, findings: Findings): Directive {
  const { name, follows } = line;
  if (follows === undefined || known.order.includes(name)) return line;
  const repeat = { ...line, name: follows, plugin: follows };
  findings.warn(repeat, `${JSON.stringify(name)} after "}" is read as "${follows}" once more`, 'remove it');
  return repeat;
}

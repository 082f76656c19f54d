import { Logger } from '../../base/log.ts';
import type { Block, Configure } from '../../chain/plugin.ts';
import type { Reply } from '../../chain/reply.ts';
import { expectArgs, readChoice, readOptions, readZones } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import { isWithin, type LowerName, ROOT } from '../../wire/name.ts';
import { LineFormat } from './format.ts';

const CLASSES = ['success', 'denial', 'error', 'all'] as const;
const DEFAULT_FORMAT = new LineFormat('{common}');
type ReplyClass = (typeof CLASSES)[number];

interface LogRule {
  readonly names: readonly LowerName[];
  readonly classes: ReadonlySet<ReplyClass>;
  readonly format: LineFormat;
}

export const configure: Configure = (directives, block) => {
  const rules = directives.map((directive) => readRule(directive, block));
  return (host) => {
    // Query lines carry no plugin name.
    const log = new Logger(host.log.sink);
    host.report((query, reply, trail) => {
      const rule = rules.find(({ names }) => names.some((name) => isWithin(query.name, name)));
      if (!rule || !(rule.classes.has('all') || rule.classes.has(classOf(reply)))) return undefined;
      return rule.format.observer(query, reply, trail, log);
    });
  };
};

function readRule(directive: Directive, block: Block): LogRule {
  const { args } = directive;
  const hasFormat = args.length > 1 && (args.at(-1) as string).includes('{');
  const isFormatAlone = args.length === 1 && (args[0] as string).includes('{');
  if (isFormatAlone) {
    block.warn(directive, 'a format alone is read as a name, so nothing is logged', 'put "." before it');
  }
  const classes = new Set<ReplyClass>();
  readOptions(directive, {
    class: (line) => {
      for (const text of expectArgs(line, 1, Number.POSITIVE_INFINITY, 'class CLASS…')) {
        classes.add(readChoice(line, text, CLASSES));
      }
    },
  });
  return {
    names: isFormatAlone ? [] : readZones(directive, hasFormat ? args.slice(0, -1) : args, [ROOT]),
    classes: classes.size > 0 ? classes : new Set(['all']),
    format: hasFormat ? new LineFormat(args.at(-1) as string) : DEFAULT_FORMAT,
  };
}

function classOf({ rcode, answer, authority }: Reply): ReplyClass {
  if (rcode === Rcode.NXDOMAIN) return 'denial';
  if (rcode !== Rcode.NOERROR) return 'error';
  return answer.length === 0 && authority.some(({ type }) => type === RecordType.SOA) ? 'denial' : 'success';
}

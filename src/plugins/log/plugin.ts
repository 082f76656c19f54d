import { Logger } from '../../base/log.ts';
import { type Observer, SLOW_REPLY } from '../../chain/exchange.ts';
import type { Block, Configure } from '../../chain/plugin.ts';
import type { Reply } from '../../chain/reply.ts';
import { WORKLOADS, type Workloads } from '../../cluster/workloads.ts';
import {
  expectArgs,
  onlyArg,
  readChoice,
  readDuration,
  readOptions,
  readZones,
} from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import { isWithin, type LowerName, ROOT } from '../../wire/name.ts';
import { queryFields } from './fields.ts';
import { LineFormat } from './format.ts';

const CLASSES = ['success', 'denial', 'error', 'slow', 'all'] as const;
const DEFAULT_FORMAT = new LineFormat('{common}');
type ReplyClass = (typeof CLASSES)[number];

interface LogRule {
  readonly names: readonly LowerName[];
  readonly classes: ReadonlySet<ReplyClass>;
  /** In milliseconds. */
  readonly slow: number;
  readonly format: LineFormat;
}

export const configure: Configure = (directives, block) => {
  const rules = directives.map((directive) => readRule(directive, block));
  return (host) => {
    // Query lines carry no plugin name.
    const log = new Logger(host.log.sink);
    let workloads: readonly Workloads[] | undefined;
    host.report((query, reply, trail) => {
      const rule = rules.find(({ names }) => names.some((name) => isWithin(query.name, name)));
      if (!rule) return undefined;
      const isWanted = rule.classes.has('all') || rule.classes.has(classOf(reply));
      if (!isWanted && !rule.classes.has('slow')) return undefined;
      workloads ??= host.provided(WORKLOADS);
      const fieldsOf = log.sink.takesFields ? queryFields(query, reply, trail, workloads[0]) : undefined;
      const observer = rule.format.observer(query, reply, trail, log, fieldsOf);
      return isWanted ? observer : whenSlow(observer, rule.slow);
    });
  };
};

function whenSlow(observer: Observer, milliseconds: number): Observer {
  return (exchange) => {
    if (exchange.seconds * 1000 >= milliseconds) observer(exchange);
  };
}

function readRule(directive: Directive, block: Block): LogRule {
  const { args } = directive;
  const hasFormat = args.length > 1 && (args.at(-1) as string).includes('{');
  const isFormatAlone = args.length === 1 && (args[0] as string).includes('{');
  if (isFormatAlone) {
    block.warn(directive, 'a format alone is read as a name, so nothing is logged', 'put "." before it');
  }
  const classes = new Set<ReplyClass>();
  let slow: number | undefined;
  readOptions(directive, {
    slow: (line) => {
      slow = readDuration(line, onlyArg(line, 'slow DURATION'));
      classes.add('slow');
    },
    class: (line) => {
      for (const text of expectArgs(line, 1, Number.POSITIVE_INFINITY, 'class CLASS…')) {
        classes.add(readChoice(line, text, CLASSES));
      }
    },
  });
  return {
    names: isFormatAlone ? [] : readZones(directive, hasFormat ? args.slice(0, -1) : args, [ROOT]),
    classes: classes.size > 0 ? classes : new Set(['all']),
    slow: slow ?? SLOW_REPLY,
    format: hasFormat ? new LineFormat(args.at(-1) as string) : DEFAULT_FORMAT,
  };
}

function classOf({ rcode, answer, authority }: Reply): ReplyClass {
  if (rcode === Rcode.NXDOMAIN) return 'denial';
  if (rcode !== Rcode.NOERROR) return 'error';
  return answer.length === 0 && authority.some(({ type }) => type === RecordType.SOA) ? 'denial' : 'success';
}

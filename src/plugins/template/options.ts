import type { Block } from '../../chain/plugin.ts';
import { readExpression } from '../../chain/query-functions.ts';
import { extendedError } from '../../chain/reply.ts';
import {
  badValue,
  expectArgs,
  onlyArg,
  readEach,
  readFallthrough,
  readInteger,
  readMnemonic,
  readOptions,
  readZones,
} from '../../corefile/arguments.ts';
import { CorefileError, type Directive, warnAbout } from '../../corefile/directive.ts';
import { readPattern } from '../../corefile/patterns.ts';
import { type Expression, isReservedWord } from '../../lang/expression/expression.ts';
import { ExpressionError } from '../../lang/expression/values.ts';
import type { Pattern } from '../../lang/pattern.ts';
import { compileTemplate, type Render } from '../../lang/template/compile.ts';
import { Rcode } from '../../wire/constants.ts';
import type { EdnsOption, Sections } from '../../wire/message.ts';
import { classNames, rcodeNames, typeNames } from '../../wire/mnemonics.ts';
import type { LowerName } from '../../wire/name.ts';
import { MATCH_FUNCTIONS, type Match } from './match.ts';

export interface RecordTemplate {
  readonly section: keyof Sections;
  readonly source: string;
  readonly render: Render;
}

export interface Template {
  /** Such as `Corefile:7`. */
  readonly place: string;
  readonly class: number;
  readonly type: number;
  readonly zones: readonly LowerName[];
  readonly patterns: Pattern[];
  readonly variables: Map<string, Expression<Match>>;
  readonly conditions: Expression<Match>[];
  readonly records: RecordTemplate[];
  rcode: number;
  options: readonly EdnsOption[];
  fallthrough: readonly LowerName[];
}

const MANY = Number.POSITIVE_INFINITY;

export function readTemplate(directive: Directive, block: Block): Template {
  const [className = '', typeName = '', ...zones] = expectArgs(
    directive,
    2,
    MANY,
    'template CLASS TYPE [ZONES]',
  );
  const template: Template = {
    place: `${directive.file}:${directive.line}`,
    class: readMnemonic(directive, className, classNames, 'a class such as IN or ANY'),
    type: readMnemonic(directive, typeName, typeNames, 'a record type such as A or ANY'),
    zones: readZones(directive, zones, block.zones),
    patterns: [],
    variables: new Map(),
    conditions: [],
    records: [],
    rcode: Rcode.NOERROR,
    options: [],
    fallthrough: [],
  };
  const readers = optionReaders(template);
  // A condition may use a variable that is declared below it.
  const lines = directive.options.toSorted((a, b) => Number(a.name === 'expr') - Number(b.name === 'expr'));
  readEach(lines, (line) => readOptions({ ...directive, options: [line] }, readers));
  if (template.patterns.length + template.conditions.length > 0 && template.fallthrough.length === 0) {
    const problem = `other names in ${template.zones.join(' ')} get SERVFAIL`;
    block.warn(directive, problem, 'add "fallthrough" to pass them on');
  }
  return template;
}

function optionReaders(template: Template): Record<string, (line: Directive) => void> {
  const { patterns, variables, conditions, records } = template;
  const addRecords = (line: Directive): void => {
    const sources = expectArgs(line, 1, MANY, `${line.name} "RECORD"`);
    records.push(...sources.map((source) => readRecordTemplate(line, source)));
  };
  return {
    answer: addRecords,
    authority: addRecords,
    additional: addRecords,
    match: (line) =>
      patterns.push(...expectArgs(line, 1, MANY, 'match REGEX').map((text) => readPattern(line, text))),
    var: (line) => {
      const [name = '', ...words] = expectArgs(line, 2, MANY, 'var NAME EXPRESSION');
      if (
        !/^[A-Za-z_]\w*$/.test(name) ||
        isReservedWord(name) ||
        MATCH_FUNCTIONS.has(name) ||
        variables.has(name)
      ) {
        throw badValue(line, name, 'an identifier that is not yet a variable, a function or a keyword');
      }
      variables.set(name, readExpression(line, words, MATCH_FUNCTIONS, [...variables.keys()]));
    },
    expr: (line) => conditions.push(readExpression(line, line.args, MATCH_FUNCTIONS, [...variables.keys()])),
    rcode: (line) => {
      template.rcode = readMnemonic(line, onlyArg(line, 'rcode CODE'), rcodeNames, 'a code such as NXDOMAIN');
    },
    ederror: (line) => {
      const [code = '', reason] = expectArgs(line, 1, 2, 'ederror CODE ["REASON"]');
      template.options = [extendedError(readInteger(line, code, 0, 0xffff), reason)];
    },
    fallthrough: (line) => {
      template.fallthrough = readFallthrough(line);
    },
    // It once asked for CNAME targets to be looked up, which now always happens.
    upstream: () => undefined,
  };
}

function readRecordTemplate(line: Directive, source: string): RecordTemplate {
  if (line.args.length > 1 && !/\s|\{\{.*\}\}/.test(source)) {
    warnAbout(
      line,
      'each word is read as a record, so its queries get SERVFAIL',
      'put each record in double quotes',
    );
  }
  const warn = (flaw: string): void =>
    warnAbout(line, `${flaw}, so queries that get there fail`, 'correct it');
  try {
    return { section: line.name as keyof Sections, source, render: compileTemplate(source, warn) };
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    throw new CorefileError(
      line,
      `the template is not valid: ${error.message}`,
      "write it in Go's template syntax",
    );
  }
}

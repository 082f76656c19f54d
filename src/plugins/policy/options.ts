import { type Prefix, parsePrefix } from '../../base/address.ts';
import { isHostLabel, NO_FIELDS } from '../../base/json-fields.ts';
import { parseLabelSelector } from '../../cluster/label-selector.ts';
import type { Namespace } from '../../cluster/objects.ts';
import {
  badValue,
  expectArgs,
  onlyArg,
  readEach,
  readInteger,
  readOptions,
  switchOn,
} from '../../corefile/arguments.ts';
import { CorefileError, type Directive, warnAbout, wordsOf } from '../../corefile/directive.ts';
import { parseZones } from '../../corefile/zones.ts';
import type { LowerName } from '../../wire/name.ts';

/** The namespaces that a line is about. */
export interface Subject {
  readonly text: string;
  readonly form: 'name' | 'selector' | 'all';
  /** A selector takes no namespace whose object is unknown. */
  takes(name: string, object: Namespace | undefined): boolean;
}

export interface Line {
  /** Such as `Corefile:7`. */
  readonly place: string;
  /** As it is written, cut short if it is long. */
  readonly text: string;
}

export interface SubjectLine extends Line {
  readonly subject: Subject;
}

export interface ZoneLine extends SubjectLine {
  readonly zones: readonly LowerName[];
}

export interface RateLine extends SubjectLine {
  readonly rate: number;
}

export interface PolicyOptions {
  tenants: (Line & { readonly label: string }) | undefined;
  readonly shared: SubjectLine[];
  readonly allow: ZoneLine[];
  readonly deny: ZoneLine[];
  readonly rates: RateLine[];
  readonly exempt: (Line & { readonly prefix: Prefix })[];
  audit: boolean;
}

const LABEL_KEY = /^(?:[a-z0-9.-]{1,253}\/)?[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?$/;
const MAX_TEXT = 100;

export const cite = ({ place, text }: Line): string => `"${text}" at ${place}`;

function lineOf(line: Directive): Line {
  const text = wordsOf(line).join(' ');
  return {
    place: `${line.file}:${line.line}`,
    text: text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}...` : text,
  };
}

/** A word that could be a namespace's name is one. */
function readSubject(line: Directive, text: string): Subject {
  if (text === '*') return { text, form: 'all', takes: () => true };
  if (/^[a-z0-9-]+$/.test(text) && isHostLabel(text))
    return { text, form: 'name', takes: (name) => name === text };
  // `Shop`, `a,b` and `example.com` read as selectors, but are far more likely slips, which would then match nothing.
  const matches = /[=!(/]/.test(text) ? parseLabelSelector(text) : undefined;
  if (!matches) throw badValue(line, text, 'a namespace, *, or a label selector such as team=blue');
  return {
    text,
    form: 'selector',
    takes: (_, object) => object !== undefined && matches(object.labels ?? NO_FIELDS),
  };
}

/** A zone that is passed over would leave a hole, so here it is an error. */
function readZoneLine(line: Directive): ZoneLine {
  const [subject = '', ...words] = expectArgs(line, 2, Infinity, `${line.name} NAMESPACE ZONE...`);
  const zones = words.flatMap((word) => {
    const read = /[*,=]/.test(word) ? undefined : parseZones(word);
    if (!read)
      throw badValue(
        line,
        word,
        'a zone such as example.com, which covers all names below it, or "." for all',
      );
    return read;
  });
  return { ...lineOf(line), subject: readSubject(line, subject), zones };
}

export function readPolicy(directive: Directive): PolicyOptions {
  const options: PolicyOptions = {
    tenants: undefined,
    shared: [],
    allow: [],
    deny: [],
    rates: [],
    exempt: [],
    audit: false,
  };
  const readers: Parameters<typeof readOptions>[1] = {
    tenants(line): void {
      const label = onlyArg(line, 'tenants LABEL');
      if (!LABEL_KEY.test(label))
        throw badValue(line, label, "the key of a namespace's label, such as example.com/tenant");
      if (options.tenants)
        throw new CorefileError(
          line,
          `"tenants" already stands at ${options.tenants.place}`,
          'keep one of them',
        );
      options.tenants = { ...lineOf(line), label };
    },
    shared(line): void {
      for (const word of expectArgs(line, 1, Infinity, 'shared NAMESPACE...'))
        options.shared.push({ ...lineOf(line), subject: readSubject(line, word) });
    },
    allow: (line) => void options.allow.push(readZoneLine(line)),
    deny: (line) => void options.deny.push(readZoneLine(line)),
    rate(line): void {
      const [subject = '', rate = ''] = expectArgs(line, 2, 2, 'rate NAMESPACE N');
      options.rates.push({
        ...lineOf(line),
        subject: readSubject(line, subject),
        rate: readInteger(line, rate, 1, 10_000_000),
      });
    },
    exempt(line): void {
      for (const word of expectArgs(line, 1, Infinity, 'exempt NETWORK...')) {
        const prefix = parsePrefix(word);
        if (!prefix) throw badValue(line, word, 'an address or a CIDR prefix');
        options.exempt.push({ ...lineOf(line), prefix });
      }
    },
    audit(line): void {
      options.audit = switchOn(line);
    },
  };
  expectArgs(directive, 0, 0, 'policy { ... }');
  readEach(directive.options, (line) => readOptions({ ...directive, options: [line] }, readers));
  const shared = directive.options.find(({ name }) => name === 'shared');
  if (shared && !options.tenants)
    warnAbout(shared, '"shared" has no effect while nothing is hidden', 'add "tenants LABEL"');
  return options;
}

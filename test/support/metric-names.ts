import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';

const SOURCE = resolve(import.meta.dirname, '../../src');
/** A whole name in quotes, or a template with one part left open. */
const WRITTEN_NAME = /['`]((?:coredns|truename|process)_\w*)(\$\{\w+\})?(\w*)['`]/g;

let defined: ReadonlySet<string> | undefined;

const matchesIn = (paths: readonly string[], pattern: RegExp): RegExpMatchArray[] =>
  paths.flatMap((path) => [...readFileSync(join(SOURCE, path), 'utf8').matchAll(pattern)]);

/** The commands only read metrics. The open part of a template is any quoted word of its folder. */
function readDefinedNames(): Set<string> {
  const paths = readdirSync(SOURCE, { recursive: true, encoding: 'utf8' }).filter(
    (path) => /(?<!\.test)\.ts$/.test(path) && !path.startsWith('commands/'),
  );
  const wordsBeside = (path: string): string[] =>
    matchesIn(
      paths.filter((other) => dirname(other) === dirname(path)),
      /(?<=')\w+(?=')/g,
    ).map(([word]) => word);
  return new Set(
    paths.flatMap((path) =>
      matchesIn([path], WRITTEN_NAME).flatMap(([, head, open, tail]) =>
        (open ? wordsBeside(path) : ['']).map((word) => `${head}${word}${tail}`),
      ),
    ),
  );
}

export function isDefinedMetric(name: string): boolean {
  defined ??= readDefinedNames();
  return defined.has(name) || defined.has(name.replace(/_(?:bucket|sum|count)$/, ''));
}

/**
 * A metric without series reads as zero, and so would a misspelt name or label, which then passes every
 * upper bound. `knownLabels` is undefined if the server has not shown the metric yet.
 */
export function checkMetric(
  name: string,
  labels: Readonly<Record<string, string>>,
  knownLabels: readonly string[] | undefined,
): void {
  if (!knownLabels && !isDefinedMetric(name)) throw new Error(`the source defines no metric ${name}`);
  const unknown = knownLabels && Object.keys(labels).find((label) => !knownLabels.includes(label));
  if (unknown) throw new Error(`the metric ${name} has no label ${unknown}`);
}

import type { Cell, Family, Metrics } from '../../base/metrics.ts';
import { incrementing } from '../../chain/exchange.ts';
import { classNames, typeNames } from '../../wire/mnemonics.ts';
import type { Match } from './match.ts';

const LABELS = ['server', 'zone', 'view', 'class', 'type'];

export interface Counters {
  readonly matches: Family<Cell>;
  readonly templateFailures: Family<Cell>;
  readonly recordFailures: Family<Cell>;
}

export function makeCounters(metrics: Metrics): Counters {
  const failures = (kind: string, help: string): Family<Cell> =>
    metrics.counter({
      name: `coredns_template_${kind}_failures_total`,
      help,
      labels: [...LABELS, 'section', 'template'],
    });
  return {
    matches: metrics.counter({
      name: 'coredns_template_matches_total',
      help: 'Queries that a template matched.',
      labels: LABELS,
    }),
    templateFailures: failures('template', 'Templates that could not be filled in.'),
    recordFailures: failures('rr', 'Templates that gave an invalid record.'),
  };
}

export function count(family: Family<Cell>, match: Match, ...moreLabels: string[]): void {
  const { trail, zone } = match;
  const { server, view } = trail.route;
  const kind = [classNames.format(match.class), typeNames.format(match.type)].map(wordOrEmpty);
  const cell = family.with(server, zone, view, ...kind, ...moreLabels);
  trail.observe(incrementing(cell));
}

/** Numbers without a word share one series, or a client could make 65,536 of them. */
function wordOrEmpty(mnemonic: string): string {
  return /^(?:TYPE|CLASS)\d/.test(mnemonic) ? '' : mnemonic;
}

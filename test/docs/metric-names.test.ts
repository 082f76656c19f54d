import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { expose } from '../../src/plugins/prometheus/exposition.ts';
import { metricIn } from '../lab/http.ts';
import { isDefinedMetric } from '../support/metric-names.ts';
import { testRuntime } from '../support/test-runtime.ts';

/** Not the start of a pattern or a template. */
const WHOLE_NAME = /\b(?:coredns|truename)_\w*[a-z]\b/g;

test('every metric that a manual page, the chart, a command or a scenario names exists', () => {
  const paths = ['src', 'docs', 'chart', 'scenarios', 'bench']
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((path) => join(folder, path)))
    .filter((path) => /\.(?:ts|md|ya?ml|json)$/.test(path) && !path.endsWith('.test.ts'));
  const uses = ['README.md', 'ARCHITECTURE.md', ...paths].flatMap((path) =>
    (readFileSync(path, 'utf8').match(WHOLE_NAME) ?? []).map((name) => ({ path, name })),
  );
  expect(uses.length).toBeGreaterThan(100);
  expect(uses.filter(({ name }) => !isDefinedMetric(name))).toEqual([]);
});

test('a misspelt metric or label is an error, and one without series is zero', () => {
  const { metrics, metric } = testRuntime();
  metrics.counter({ name: 'coredns_dns_requests_total', help: '', labels: ['type'] }).with('A').value = 2;
  const scraped = (name, labels) => metricIn(expose(metrics), name, labels);
  for (const read of [metric, scraped]) {
    expect(read('coredns_dns_requests_total', { type: 'A' })).toBe(2);
    expect(read('coredns_cache_prefetch_total')).toBe(0);
    expect(() => read('coredns_cache_prefetches_total')).toThrow('defines no metric');
    expect(() => read('coredns_dns_requests_total', { qtype: 'A' })).toThrow('has no label qtype');
  }
  expect(() => metricIn('404 page not found\n', 'coredns_panics_total')).toThrow('no metrics');
});

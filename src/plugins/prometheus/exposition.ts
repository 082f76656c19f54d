import { Cell, type Histogram, type Metrics } from '../../base/metrics.ts';

export const EXPOSITION_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

/** Every metric, in Prometheus's text format. */
export function expose(metrics: Metrics): string {
  const families = metrics
    .collect()
    .sort((one, other) => (one.description.name < other.description.name ? -1 : 1));
  let text = '';
  for (const family of families) {
    const { name, help, labels = [] } = family.description;
    let samples = '';
    for (const { labelValues, cell } of family.series()) {
      // Sorted, as Go's client has them, for scripts that match whole lines.
      const pairs = labels
        .map((label, index) => `${label}="${escaped(labelValues[index] ?? '', /["\\\n]/g)}"`)
        .sort();
      samples += cell instanceof Cell ? sample(name, pairs, cell.value) : histogramSamples(name, pairs, cell);
    }
    if (samples)
      text += `# HELP ${name} ${escaped(help, /[\\\n]/g)}\n# TYPE ${name} ${family.kind}\n${samples}`;
  }
  return text;
}

function histogramSamples(
  name: string,
  pairs: readonly string[],
  { bounds, counts, sum }: Histogram,
): string {
  let text = '';
  let total = 0;
  for (const [index, count] of counts.entries()) {
    total += count;
    text += sample(`${name}_bucket`, [...pairs, `le="${bounds[index] ?? '+Inf'}"`], total);
  }
  return text + sample(`${name}_sum`, pairs, sum) + sample(`${name}_count`, pairs, total);
}

function sample(name: string, pairs: readonly string[], value: number): string {
  const number = String(value)
    .replace(/^Infinity/, '+Inf')
    .replace(/^-Infinity/, '-Inf');
  return `${name}${pairs.length > 0 ? `{${pairs.join(',')}}` : ''} ${number}\n`;
}

function escaped(text: string, special: RegExp): string {
  return text.replace(special, (character) => (character === '\n' ? '\\n' : `\\${character}`));
}

import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { missingOf } from '../test/lab/programs.ts';
import { scoped } from '../test/lab/resources.ts';
import { type Figure, Report, type Scenario } from './scenario.ts';

const SUFFIX = '.scenario.ts';

function printTable(figures: readonly Figure[]): void {
  const width = (column: 'label' | 'measured'): number =>
    Math.max(...figures.map((figure) => figure[column].length));
  for (const { label, measured, bound, holds } of figures) {
    const verdict = holds === undefined ? '    ' : holds ? 'ok  ' : 'MISS';
    const cells = [verdict, label.padEnd(width('label')), measured.padStart(width('measured')), bound];
    console.log(`  ${cells.join('  ').trimEnd()}`);
  }
}

/** A scenario passes if it ran to its end, checked something, and met every bound. */
async function passes(scenario: Scenario): Promise<boolean> {
  const report = new Report();
  try {
    const missing = missingOf(scenario.needs);
    if (missing.length > 0) throw new Error(`this scenario needs ${missing.join(', ')}`);
    await scoped(() => scenario.run(report));
  } catch (error) {
    console.error(error);
    return false;
  } finally {
    printTable(report.figures);
  }
  const verdicts = report.figures.map(({ holds }) => holds);
  return verdicts.includes(true) && !verdicts.includes(false);
}

async function main(script: string, directory: string, args: readonly string[]): Promise<number> {
  const load = async (name: string): Promise<Scenario> =>
    (await import(join(directory, `${name}${SUFFIX}`))).default;
  const known = readdirSync(directory)
    .filter((file) => file.endsWith(SUFFIX))
    .map((file) => file.slice(0, -SUFFIX.length))
    .sort();
  if (args.some((name) => !known.includes(name))) {
    console.log(`Usage: npm run ${script} [-- NAME...]\n\nThose marked * run only when named.\n`);
    for (const name of known) {
      const { title, onlyWhenNamed } = await load(name);
      console.log(`${onlyWhenNamed ? '*' : ' '} ${name}: ${title}`);
    }
    return args.includes('--help') ? 0 : 2;
  }

  const failed: string[] = [];
  for (const name of args.length > 0 ? args : known) {
    const scenario = await load(name);
    if (scenario.onlyWhenNamed && args.length === 0) continue;
    console.log(`\n${name}: ${scenario.title}`);
    if (!(await passes(scenario))) failed.push(name);
  }
  console.log(failed.length > 0 ? `\nFailed: ${failed.join(', ')}` : '\nEvery bound held.');
  return failed.length > 0 ? 1 : 0;
}

/** Runs those scenarios of a directory that the command line names, and exits with the verdict. */
export async function runScenarios(script: string, directory: string): Promise<never> {
  // Exiting, unlike dying of the signal, removes the scratch files.
  process.once('SIGINT', () => process.exit(130));
  process.once('SIGTERM', () => process.exit(143));
  process.exit(await main(script, directory, process.argv.slice(2)));
}

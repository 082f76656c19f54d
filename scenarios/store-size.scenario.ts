import { fileURLToPath } from 'node:url';
import { run } from '../test/lab/child.ts';
import { freePort } from '../test/support/free-port.ts';
import type { Scenario } from './scenario.ts';

const PROGRAM = fileURLToPath(new URL('support/synthetic-store.mjs', import.meta.url));

async function measure(podMode: string): Promise<(figure: string) => number> {
  const figures = JSON.parse(await run([process.execPath, PROGRAM, String(await freePort()), podMode]));
  return (figure) => Number(figures[figure]);
}

export default {
  title: 'the store with 10,000 Services and 150,000 endpoints, fed without an API server',
  needs: [],
  async run(report): Promise<void> {
    const plain = await measure('insecure');
    report.note('RSS before any object', plain('empty'), 'MiB');
    report.atMost('RSS once loaded', plain('steady'), 110, 'MiB');
    report.atMost(
      'peak RSS through three relists, two of which change every slice',
      plain('peak'),
      170,
      'MiB',
    );
    report.atMost('CPU time of the longest turn of the event loop in a relist', plain('pause'), 20, 'ms');
    report.note('finding one of 5,000 pods, in Services of 5', plain('lookupSmall'), 'µs');
    report.atMost('the same, in one Service', plain('lookupLarge'), 1.5 * plain('lookupSmall'), 'µs');
    report.note('a change to a slice of 100, alone in its Service', plain('changeMedium'), 'µs');
    report.atMost('the same beside 49 others', plain('changeLarge'), 1.5 * plain('changeMedium'), 'µs');

    const withPods = await measure('verified');
    report.note('with 150,000 pods: RSS once loaded', withPods('steady'), 'MiB');
    report.atMost('with 150,000 pods: peak RSS', withPods('peak'), 170, 'MiB');
    report.atMost('with 150,000 pods: longest turn', withPods('pause'), 20, 'ms');
  },
} satisfies Scenario;

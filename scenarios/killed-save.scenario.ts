import { killWhileSaving } from '../test/state/kills.ts';
import type { Scenario } from './scenario.ts';

export default {
  title: 'SIGKILL at 200 seeded moments of saving state',
  needs: [],
  async run(report): Promise<void> {
    const { faults, inRewrite } = await killWhileSaving(200, 2);
    report.atLeast('kills while a whole file was being written', inRewrite, 10);
    report.equal('starts that found wrong or lost state', faults.join('; ') || 'none', 'none');
  },
} satisfies Scenario;

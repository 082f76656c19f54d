import type { Corefile } from '../corefile/corefile.ts';
import { type BlockPlan, planBlock } from './block-plan.ts';
import type { Directives } from './directives.ts';
import { Findings } from './findings.ts';
import { type ListenerPlan, planListeners } from './listener-plan.ts';

/** A Corefile that has been checked in full. Making one binds nothing and contacts nothing. */
export interface Plan {
  readonly hash: string;
  readonly order: readonly string[];
  readonly blocks: readonly BlockPlan[];
  readonly listeners: readonly ListenerPlan[];
  /** With any error, the plan must not be started. */
  readonly errors: readonly string[];
  readonly warnings: readonly string[];
}

export async function makePlan(
  corefile: Corefile,
  known: Directives,
  workingDirectory: string,
): Promise<Plan> {
  const findings = new Findings();
  const blocks: BlockPlan[] = [];
  for (const block of corefile.blocks) {
    blocks.push(await planBlock(block, known, workingDirectory, findings));
    if (block.directives.length === 0 && corefile.errors.length === 0) {
      findings.warn(
        block,
        'this block is empty, so its names are refused',
        'add a directive or remove the block',
      );
    }
  }
  const listeners = planListeners(blocks, findings);
  const errors = [...corefile.errors.map(({ message }) => message), ...findings.errors];
  if (errors.length === 0 && listeners.length === 0) {
    errors.push('the Corefile has no server block; add one, such as ". { whoami }"');
  }
  const warnings = [...corefile.warnings, ...findings.warnings];
  return { hash: corefile.hash, order: known.order, blocks, listeners, errors, warnings };
}

import { type DataFiles, DISK, type TextKeeper } from '../base/data-files.ts';
import { messageOf } from '../base/errors.ts';
import type { Corefile } from '../corefile/corefile.ts';
import { Problems } from '../corefile/problems.ts';
import { type BlockPlan, planBlock, serverWideLines } from './block-plan.ts';
import type { Directives } from './directives.ts';
import { type ListenerPlan, planListeners } from './listener-plan.ts';
import { pacer } from './pacing.ts';

/** A Corefile that has been checked in full. Making one binds nothing and contacts nothing. */
export interface Plan {
  readonly hash: string;
  readonly slots: readonly string[];
  readonly blocks: readonly BlockPlan[];
  /** The server-wide directives, as a block without keys. */
  readonly serverWide: BlockPlan;
  readonly listeners: readonly ListenerPlan[];
  /** The servers without a socket, by name. */
  readonly inner: ReadonlyMap<string, ListenerPlan>;
  /** With any error, the plan must not be started. */
  readonly errors: readonly string[];
  readonly warnings: readonly string[];
}

export async function makePlan(
  corefile: Corefile,
  known: Directives,
  workingDirectory: string,
  keeper?: TextKeeper,
): Promise<Plan> {
  const problems = new Problems();
  // What is untidy in an inner server has been said where its lines were written.
  const unwarned = new Problems(Infinity, problems.errors);
  const problemsFor = (inner: string | undefined): Problems => (inner === undefined ? problems : unwarned);
  const blocks: BlockPlan[] = [];
  const settings = { known, workingDirectory, disk: corefile.savedFiles ?? DISK, keeper };
  const pace = pacer();
  for (const block of corefile.blocks) {
    await pace(block.directives.length);
    blocks.push(await planBlock(block, settings, problemsFor(block.inner)));
    if (block.directives.length === 0 && corefile.errors.length === 0) {
      problemsFor(block.inner).warn(
        block,
        'this block is empty, so its names are refused',
        'add a directive or remove the block',
      );
    }
  }
  const gathered = { file: '', line: 0, keys: [], directives: serverWideLines(corefile.blocks) };
  const serverWide = await planBlock(gathered, settings, problems, true);
  const listenersOf = (name: string | undefined): ListenerPlan[] =>
    planListeners(
      blocks.filter(({ source }) => source.inner === name),
      problemsFor(name),
    );
  const listeners = listenersOf(undefined);
  const inner = new Map<string, ListenerPlan>();
  for (const name of new Set(corefile.blocks.flatMap((block) => block.inner ?? []))) {
    for (const listener of listenersOf(name)) inner.set(name, listener);
  }
  const errors = [...corefile.errors.map(({ message }) => message), ...problems.errors.keys()];
  if (errors.length === 0 && blocks.length === 0) {
    errors.push('the Corefile has no server block; add one, such as ". { whoami }"');
  }
  const warnings = [...corefile.warnings, ...problems.warnings];
  return { hash: corefile.hash, slots: known.slots, blocks, serverWide, listeners, inner, errors, warnings };
}

/** What a relay sends is its own affair. */
export function filesOf({ blocks }: Plan): DataFiles[] {
  return blocks.filter(({ source }) => !source.remote).flatMap(({ files }) => [...files.values()]);
}

/** Why `next` lacks data files that `current` serves. */
export function lostFiles(current: Plan, next: Plan): string[] {
  const served = new Set(filesOf(current).flatMap((files) => [...files.served.keys()]));
  const failures = new Map(filesOf(next).flatMap((files) => [...files.failures]));
  return [...failures]
    .filter(([path]) => served.has(path))
    .map(
      ([path, reason]) =>
        `${messageOf(reason)}; what was read from ${path} is still served, so mend it or remove its directive`,
    );
}

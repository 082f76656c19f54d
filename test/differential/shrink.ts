import type { Trial } from './left-out.ts';

type Keep = (part: unknown) => boolean;

/** Asks `keep` about every part that can go alone, always in the same order. */
function filtered({ setup, queries }: Trial, keep: Keep): Trial {
  const blocks = setup.blocks
    .filter(keep)
    .map((block) => ({ ...block, directives: block.directives.filter(keep) }));
  const lines = (list: readonly string[], label: string): string[] =>
    list.filter((line) => keep(`${label} ${line}`));
  return {
    queries: queries.filter(keep),
    setup: {
      blocks,
      objects: setup.objects.filter(keep),
      upstream: setup.upstream.filter(keep),
      zone: lines(setup.zone, 'zone'),
      hosts: lines(setup.hosts, 'hosts'),
    },
  };
}

function partsOf(trial: Trial): unknown[] {
  const parts: unknown[] = [];
  filtered(trial, (part) => parts.push(part) > 0);
  return parts;
}

/**
 * Delta debugging: takes away ever smaller runs of queries, directives, objects and lines of data while
 * the trial still fails. Each try starts two servers, and this needs far fewer than shrinking every
 * drawn value would.
 */
export async function shrink(failing: Trial, fails: (trial: Trial) => Promise<boolean>): Promise<Trial> {
  let trial = failing;
  for (let size = partsOf(trial).length; size > 1; ) {
    size = Math.ceil(size / 2);
    for (let at = 0; at < partsOf(trial).length; ) {
      const gone = new Set(partsOf(trial).slice(at, at + size));
      const smaller = filtered(trial, (part) => !gone.has(part));
      const isWhole = smaller.queries.length > 0 && smaller.setup.blocks.length > 0;
      if (isWhole && (await fails(smaller))) trial = smaller;
      else at += size;
    }
  }
  return trial;
}

import { isSlot } from '../chain/order.ts';
import type { Block } from '../chain/plugin.ts';
import { firstArg, readDuration, readFallthrough, readOptions, switchOn } from '../corefile/arguments.ts';
import type { Directive } from '../corefile/directive.ts';
import type { LowerName } from '../wire/name.ts';

/** What `file` and `auto` have in common. */
export interface ZoneOptions {
  readonly zones: readonly LowerName[];
  /** No directive of the block comes later in the chain. */
  readonly endsBlock: boolean;
  /** Milliseconds; 0 means never. */
  reload: number;
  reloadByMtime: boolean;
  fallthrough: readonly LowerName[];
}

export function readZoneOptions(
  directive: Directive,
  zones: readonly LowerName[],
  block: Block,
  moreReaders: Parameters<typeof readOptions>[1] = {},
  earlier?: ZoneOptions,
): ZoneOptions {
  const endsBlock = block.directives.findLast(isSlot) === directive.name;
  const options: ZoneOptions = {
    reload: 60_000,
    reloadByMtime: false,
    fallthrough: [],
    ...earlier,
    zones,
    endsBlock,
  };
  readOptions(directive, {
    ...moreReaders,
    reload(line) {
      options.reload = readDuration(line, firstArg(line, 'reload DURATION'));
    },
    reload_by_mtime(line) {
      options.reloadByMtime = switchOn(line);
    },
    fallthrough(line) {
      options.fallthrough = readFallthrough(line);
    },
    no_reload(line) {
      switchOn(line);
      options.reload = 0;
      block.warn(line, '"no_reload" is an old spelling', 'write "reload 0"');
    },
    upstream: (line) =>
      block.warn(
        line,
        '"upstream" has no effect, since aliases are always followed through this server',
        'remove it',
      ),
  });
  return options;
}

import type { Configure } from '../../chain/plugin.ts';
import { onlyOne, readOptions, switchOn } from '../../corefile/arguments.ts';
import { FORWARD_LINE } from '../../upstream/status.ts';

/** The network of a new pod may take a while to work. */
const INSIST_FOR = 30_000;

/** `forward` finds and contains loops by itself. This only makes it look before the first query. */
export const configure: Configure = (directives) => {
  const directive = onlyOne(directives);
  switchOn(directive);
  readOptions(directive, {});
  return (host) =>
    host.onServing(() => {
      for (const line of host.provided(FORWARD_LINE, 'block')) line.probeForLoops(INSIST_FOR);
    });
};

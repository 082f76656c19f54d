import type { Configure } from '../../chain/plugin.ts';
import { allAsOne } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { readZoneOptions } from '../../zone/options.ts';
import { AutoZones } from './auto-zones.ts';

export const configure: Configure = async (directives, block) => {
  const directive = { ...allAsOne(directives), args: (directives.at(-1) as Directive).args };
  if (!directive.options.some(({ name }) => name === 'directory')) {
    block.warn(directive, 'it has no directory, so it serves nothing', 'give "directory DIR" in braces');
    readZoneOptions(directive, [], block);
    return undefined;
  }
  const zones = new AutoZones(directive, block);
  await zones.load(block);
  return (host) => zones.start(host);
};

import type { Configure } from '../../chain/plugin.ts';
import { allAsOne, readZones } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { readZoneOptions } from '../../zone/options.ts';
import { serveZones } from '../../zone/serve.ts';
import { AutoZones } from './auto-zones.ts';

export const configure: Configure = async (directives, block) => {
  const directive = { ...allAsOne(directives), args: (directives.at(-1) as Directive).args };
  if (!directive.options.some(({ name }) => name === 'directory')) {
    block.warn(directive, 'it has no directory, so it serves nothing', 'give "directory DIR" in braces');
    const options = readZoneOptions(directive, readZones(directive, directive.args, block.zones), block);
    return (host) => serveZones(host, 'auto', new Map(), [options]);
  }
  const zones = new AutoZones(directive, block);
  await zones.load(block);
  return (host) => zones.start(host);
};

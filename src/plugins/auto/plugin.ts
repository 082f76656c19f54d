import type { Configure } from '../../chain/plugin.ts';
import { readEach } from '../../corefile/arguments.ts';
import { AutoZones } from './auto-zones.ts';

export const configure: Configure = async (directives, block) => {
  const directories = readEach(directives, (directive) => new AutoZones(directive, block));
  for (const zones of directories) await zones.load(block);
  return (host) => {
    for (const zones of directories) zones.start(host);
  };
};

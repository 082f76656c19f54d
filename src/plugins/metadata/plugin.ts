import { LABEL_COLLECTOR, LABEL_PROVIDER, type LabelProvider } from '../../chain/capabilities.ts';
import type { Configure } from '../../chain/plugin.ts';
import { onlyOne, readOptions, readZones } from '../../corefile/arguments.ts';
import { closestZone } from '../../wire/name.ts';

export const configure: Configure = (directives, block) => {
  const directive = onlyOne(directives);
  const zones = readZones(directive, directive.args, block.zones);
  readOptions(directive, {});
  return (host) => {
    const providers = host.provided(LABEL_PROVIDER);
    const collect: LabelProvider = (query, trail) => {
      if (!closestZone(query.name, zones)) return;
      for (const provide of providers) provide(query, trail);
    };
    host.provide(LABEL_COLLECTOR, collect);
    host.use((next) => (query, trail) => {
      collect(query, trail);
      return next(query, trail);
    });
  };
};

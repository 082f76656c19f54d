import { messageOf } from '../../base/errors.ts';
import { poll } from '../../base/file-watch.ts';
import { FileError } from '../../base/text-file.ts';
import type { Block, Configure } from '../../chain/plugin.ts';
import { expectArgs, readZones } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';
import type { LowerName } from '../../wire/name.ts';
import { readZoneOptions, type ZoneOptions } from '../../zone/options.ts';
import { type ServedZone, serveZones } from '../../zone/serve.ts';
import { ZoneLoader } from '../../zone/zone-loader.ts';

/** A file that is not there yet may still be mounted, so with `reload` that alone is no error. */
async function loadAtStart(
  { loader, options }: ServedZone,
  directive: Directive,
  block: Block,
): Promise<void> {
  try {
    for (const problem of await loader.load()) block.warn(directive, problem, 'correct the zone file');
  } catch (error) {
    const mayAppear = error instanceof FileError && error.code !== undefined && options.reload > 0;
    if (!mayAppear) throw new CorefileError(directive, messageOf(error), 'correct the zone file');
    block.warn(directive, error.message, `the zone ${loader.apex} gets SERVFAIL until the file can be read`);
  }
}

export const configure: Configure = async (directives, block) => {
  const catalog = new Map<LowerName, ServedZone>();
  const allOptions: ZoneOptions[] = [];
  const errors: unknown[] = [];
  for (const directive of directives) {
    try {
      const [path, ...zones] = expectArgs(directive, 1, Infinity, 'file FILE [ZONES...]');
      const options = readZoneOptions(
        directive,
        [...new Set(readZones(directive, zones, block.zones))],
        block,
        {},
        allOptions.at(-1),
      );
      allOptions.push(options);
      for (const apex of options.zones) {
        const earlier = catalog.get(apex)?.loader.path;
        if (earlier)
          block.warn(
            directive,
            `it replaces ${earlier} as the zone ${apex}`,
            "name each file's zone after its path",
          );
        const served = {
          loader: new ZoneLoader(apex, block.resolvePath(path as string), block.files),
          options,
        };
        catalog.set(apex, served);
        await loadAtStart(served, directive, block);
      }
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw new AggregateError(errors);
  // As in CoreDNS, an option holds for the later uses too, and the last `fallthrough` for all.
  for (const options of allOptions) options.fallthrough = (allOptions.at(-1) as ZoneOptions).fallthrough;

  return (host) => {
    serveZones(host, 'file', catalog, allOptions);
    for (const { loader, options } of catalog.values()) {
      if (options.reload === 0) continue;
      const timer = poll(host.clock, options.reload, () =>
        loader.reloadIfChanged(host, options.reloadByMtime),
      );
      host.onStop(() => timer.cancel());
    }
  };
};

import type { Block } from '../../chain/plugin.ts';
import {
  onlyArg,
  readDuration,
  readFallthrough,
  readInteger,
  readOptions,
  readZones,
  switchOn,
} from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';
import type { LowerName } from '../../wire/name.ts';
import { parseHostAddress } from './host-table.ts';

export interface HostsOptions {
  readonly path: string;
  readonly zones: readonly LowerName[];
  /** Lines that begin with an address. */
  readonly inline: readonly Directive[];
  ttl: number;
  /** Milliseconds; 0 means never. */
  reload: number;
  reverse: boolean;
  fallthrough: readonly LowerName[];
  fallthroughUnsupported: boolean;
}

export function readHostsOptions(directive: Directive, block: Block): HostsOptions {
  const [path = '/etc/hosts', ...zones] = directive.args;
  const inline = directive.options.filter((line) => /^\d|:/.test(line.name));
  const options: HostsOptions = {
    path: block.resolvePath(path),
    zones: readZones(directive, zones, block.zones),
    inline: inline.filter((line) => isUsableEntry(line, block)),
    ttl: 3600,
    reload: 5000,
    reverse: true,
    fallthrough: [],
    fallthroughUnsupported: false,
  };
  const entries = new Set(inline);
  readOptions(
    { ...directive, options: directive.options.filter((line) => !entries.has(line)) },
    {
      ttl(line) {
        options.ttl = readInteger(line, onlyArg(line, 'ttl SECONDS'), 1, 65_535);
      },
      reload(line) {
        options.reload = readDuration(line, onlyArg(line, 'reload DURATION'));
      },
      no_reverse(line) {
        options.reverse = !switchOn(line);
      },
      fallthrough(line) {
        options.fallthrough = readFallthrough(line);
      },
      fallthrough_unsupported(line) {
        options.fallthroughUnsupported = switchOn(line);
      },
    },
  );
  if (options.fallthrough.length > 0) return options;
  if (options.fallthroughUnsupported) {
    block.warn(directive, '"fallthrough_unsupported" has no effect alone', 'add "fallthrough"');
  }
  const hidden = ['kubernetes', 'file', 'auto', 'forward'].find((name) => block.directives(name).length > 0);
  if (hidden && block.zones.every((zone) => options.zones.includes(zone))) {
    block.warn(
      directive,
      `every name that is not listed gets SERVFAIL and never reaches "${hidden}"`,
      'add "fallthrough"',
    );
  }
  return options;
}

/** CoreDNS starts with such lines and skips them, so they are no error here either. */
function isUsableEntry(line: Directive, block: Block): boolean {
  if (line.options.length > 0)
    throw new CorefileError(line, 'an entry takes no braces', 'write it as "ADDRESS NAME..."');
  if (parseHostAddress(line.name) !== undefined && line.args.length > 0) return true;
  block.warn(
    line,
    `the entry ${JSON.stringify(line.name)} is skipped`,
    'write an IP address and then its names',
  );
  return false;
}

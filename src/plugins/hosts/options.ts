import type { Block } from '../../chain/plugin.ts';
import {
  firstArg,
  onlyArg,
  readDuration,
  readFallthrough,
  readInteger,
  readOptions,
  readZones,
  switchOn,
} from '../../corefile/arguments.ts';
import { CorefileError, type Directive, warnAbout } from '../../corefile/directive.ts';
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

const OPTIONS: readonly string[] = ['ttl', 'reload', 'no_reverse', 'fallthrough', 'fallthrough_unsupported'];

/** What follows `no_reverse` is the next option or an entry. */
function splitAfterSwitch(line: Directive): Directive[] {
  const [name, ...args] = line.args;
  if (line.name !== 'no_reverse' || name === undefined) return [line];
  warnAbout(line, 'what follows "no_reverse" is read as the next line', 'give it a line of its own');
  return [
    { ...line, args: [] },
    { ...line, name, args },
  ];
}

export function readHostsOptions(directive: Directive, block: Block): HostsOptions {
  const [path = '/etc/hosts', ...zones] = directive.args;
  const lines = directive.options.flatMap(splitAfterSwitch);
  const end = lines.findIndex(({ name }) => name === 'fallthrough');
  // Ahead of `fallthrough`, CoreDNS takes any line that is no option for an entry.
  const inline = lines.filter(
    ({ name }, index) => /^\d|:/.test(name) || ((end < 0 || index < end) && !OPTIONS.includes(name)),
  );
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
    { ...directive, options: lines.filter((line) => !entries.has(line)) },
    {
      ttl(line) {
        options.ttl = readInteger(line, firstArg(line, 'ttl SECONDS'), 1, 65_535);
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
  const hidden = ['kubernetes', 'file', 'auto', 'forward'].find((name) => block.directives.includes(name));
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
    `write an IP address and then its names, or one of ${OPTIONS.join(', ')}`,
  );
  return false;
}

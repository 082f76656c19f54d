import { readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { formatAddress, parseAddress, unmapped } from '../../base/address.ts';
import type { Configure } from '../../chain/plugin.ts';
import { badValue, expectArgs, lastOne, readOptions } from '../../corefile/arguments.ts';
import { type Directive, warnAbout } from '../../corefile/directive.ts';

export const configure: Configure = (directives, block) => {
  for (const directive of directives) {
    const exceptions: Directive[] = [];
    readOptions(directive, { except: (line) => exceptions.push(line) });
    const excepted = exceptions.length > 0 ? readAddresses(lastOne(exceptions)) : [];
    block.settings.bindAddresses.push(...readAddresses(directive).filter((host) => !excepted.includes(host)));
  }
  if (block.settings.bindAddresses.length === 0) {
    warnAbout(directives[0] as Directive, 'no address is left, so this block serves nothing', 'give one');
  }
  return undefined;
};

function readAddresses(line: Directive): string[] {
  return expectArgs(line, 1, Number.POSITIVE_INFINITY, `${line.name} ADDRESS|INTERFACE…`).flatMap((text) => {
    const [, host = '', zone = ''] = /^([^%]*)(%.+)?$/.exec(text) ?? [];
    const address = parseAddress(host);
    if (address !== undefined) return formatAddress(unmapped(address)) + zone;
    const interfaces = networkInterfaces();
    const known = Object.hasOwn(interfaces, text) ? interfaces[text] : undefined;
    if (known) return known.map((entry) => (entry.scopeid ? `${entry.address}%${text}` : entry.address));
    if (!isInterface(text)) throw badValue(line, text, 'an IP address or the name of an interface');
    warnAbout(line, `the interface ${text} is down or has no address, and is passed over`, 'name an address');
    return [];
  });
}

/** Node lists only those that are up and have an address. */
function isInterface(name: string): boolean {
  const lines = process.platform === 'linux' ? readFileSync('/proc/net/dev', 'utf8').split('\n') : [];
  return lines.some((line) => line.trimStart().startsWith(`${name}:`));
}

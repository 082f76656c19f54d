import { networkInterfaces } from 'node:os';
import { formatAddress, parseAddress } from '../../base/address.ts';
import type { Configure } from '../../chain/plugin.ts';
import { badValue, expectArgs, readOptions } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';

export const configure: Configure = (directives, block) => {
  for (const directive of directives) {
    const excepted: string[] = [];
    readOptions(directive, { except: (line) => excepted.push(...readAddresses(line)) });
    block.settings.bindAddresses.push(...readAddresses(directive).filter((host) => !excepted.includes(host)));
  }
  // No address would mean all of them, which is the opposite of what was written.
  if (block.settings.bindAddresses.length === 0) {
    throw new CorefileError(directives[0] as Directive, '"except" leaves no address', 'except fewer');
  }
  return undefined;
};

function readAddresses(line: Directive): string[] {
  return expectArgs(line, 1, Number.POSITIVE_INFINITY, `${line.name} ADDRESS|INTERFACE…`).flatMap((text) => {
    const [, host = '', zone = ''] = /^([^%]*)(%.+)?$/.exec(text) ?? [];
    const address = parseAddress(host);
    if (address !== undefined) return formatAddress(address) + zone;
    const interfaces = networkInterfaces();
    const known = Object.hasOwn(interfaces, text) ? interfaces[text] : undefined;
    if (!known) throw badValue(line, text, 'an IP address, or an interface that is up and has one');
    return known.map((entry) => (entry.scopeid ? `${entry.address}%${text}` : entry.address));
  });
}

import type { Directive } from '../corefile/directive.ts';
import type { Problems } from '../corefile/problems.ts';
import { withStrayBraces } from './stray-braces.ts';

/** Before CoreDNS 1.8.0 these had a `transfer to` option. */
const ONCE_TRANSFERRING = ['kubernetes', 'file', 'auto'];

/** Rewrites what CoreDNS has removed into today's directives, where the meaning is clear. */
export function modernise(directives: readonly Directive[], problems: Problems): Directive[] {
  const lines = directives.flatMap((directive) => withStrayBraces(directive, problems));
  return lines.flatMap((directive) => {
    if (directive.name === 'proxy') return proxyAsForward(directive, problems);
    if (directive.name === 'fallback') {
      problems.warn(directive, 'it was renamed, and is read as "alternate"', 'write that instead');
      return [{ ...directive, name: 'alternate' }];
    }
    return ONCE_TRANSFERRING.includes(directive.name) ? hoistTransfer(directive, problems) : [directive];
  });
}

function proxyAsForward(proxy: Directive, problems: Problems): Directive[] {
  const options: Directive[] = [];
  for (const option of proxy.options) {
    const words = [option.name, ...option.args].join(' ');
    if (words === 'protocol dns') continue;
    if (words === 'protocol dns force_tcp') options.push({ ...option, name: 'force_tcp', args: [] });
    else if (words === 'policy first') options.push({ ...option, args: ['sequential'] });
    else if (['except', 'policy', 'max_fails'].includes(option.name)) options.push(option);
    else {
      const problem = `"proxy" was removed from CoreDNS, and "forward" has nothing like ${JSON.stringify(words)}`;
      problems.fail(option, problem, 'write it as "forward" without that option');
      return [];
    }
  }
  problems.warn(proxy, 'it was removed from CoreDNS and is read as "forward"', 'write "forward" instead');
  return [{ ...proxy, name: 'forward', options }];
}

function hoistTransfer(directive: Directive, problems: Problems): Directive[] {
  const isTransfer = ({ name, args }: Directive): boolean => name === 'transfer' && args[0] === 'to';
  const transfers = directive.options.filter(isTransfer);
  const [first] = transfers;
  if (!first) return [directive];
  problems.warn(
    first,
    'the "transfer to" option was removed from CoreDNS and is read as the "transfer" directive',
    'move it to "transfer { to … }"',
  );
  const to: Directive = { ...first, name: 'to', args: transfers.flatMap(({ args }) => args.slice(1)) };
  const zones = directive.name === 'file' ? directive.args.slice(1) : directive.args;
  return [
    { ...directive, options: directive.options.filter((option) => !isTransfer(option)) },
    { ...first, args: zones, options: [to] },
  ];
}

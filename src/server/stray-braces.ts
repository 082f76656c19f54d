import { type Directive, takesBraceForZone } from '../corefile/directive.ts';
import { type Problems, quoted } from '../corefile/problems.ts';

/*
 * After a "{" on a line of its own, CoreDNS reads each line, that of a brace too, as the directive once more.
 * It refuses that of most directives, whose braces are here read as they were meant.
 */
const REPEATED = ['log', 'acl', 'auto', 'dns64', 'k8s_external', 'k8s_gateway'];
const READ_ONCE = ['any', 'bufsize', 'chaos', 'minimal', 'multicluster', 'reload', 'whoami'];

/** Gives misplaced braces the meaning that they have to CoreDNS, wherever it starts with them. */
export function withStrayBraces(directive: Directive, problems: Problems): Directive[] {
  const { name, opensAt, options } = directive;
  if (opensAt === undefined || ![...REPEATED, ...READ_ONCE].includes(name))
    return [{ ...directive, options: options.map((option) => withBraceAsZone(option, problems)) }];
  if (options[0]) {
    const problem = `as in CoreDNS, these lines are no options of ${quoted(name)}`;
    problems.warn(options[0], problem, 'move the "{" to the end of the line before');
  }
  const bare = { ...directive, options: [] };
  if (READ_ONCE.includes(name)) return [bare];
  const repeats = options.map((line) => ({
    ...line,
    name,
    args: [
      ...(line.line === opensAt ? [line.name] : []),
      ...line.args,
      ...(line.hasClosingBrace ? ['}'] : []),
    ],
  }));
  const ofBrace = (isAlone: boolean): Directive[] => (isAlone ? [{ ...bare, args: [] }] : []);
  return [
    bare,
    ...ofBrace(options[0]?.line !== opensAt),
    ...repeats,
    ...ofBrace(!options.at(-1)?.hasClosingBrace),
  ];
}

function withBraceAsZone(option: Directive, problems: Problems): Directive {
  if (!takesBraceForZone(option)) return option;
  const problem = `as in CoreDNS, the "}" is read as the only zone of ${quoted(option.name)}, which so has no effect`;
  problems.warn(option, problem, 'put the "}" on a line of its own');
  return { ...option, args: [...option.args, '}'] };
}

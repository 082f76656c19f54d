import { andThen } from '../../chain/maybe-async.ts';
import type { Block, Configure, Middleware, Start } from '../../chain/plugin.ts';
import { expectArgs, readMnemonic, readOptions } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';

interface Rule {
  readonly line: Directive;
  readonly isOriginal: boolean;
  readonly rcodes: readonly number[];
  readonly start: Start | undefined;
}

/** Each line runs a `forward` of its own. */
async function readRule(line: Directive, block: Block): Promise<Rule> {
  const isOriginal = line.args[0] === 'original';
  const skipped = Number(isOriginal);
  const usage = 'alternate [original] RCODE[,RCODE...] . UPSTREAM...';
  const [codes = '', from, ...upstreams] = expectArgs(line, 3 + skipped, Infinity, usage).slice(skipped);
  const rcodes = codes
    .split(',')
    .map((text) => readMnemonic(line, text.toUpperCase(), rcodeNames, 'rcodes such as NXDOMAIN,SERVFAIL'));
  readOptions(line, {});
  if (from !== '.') block.warn(line, `"${from}" has no effect, and the line takes every name`, 'write "."');
  const forward = await block.load('forward');
  return { line, isOriginal, rcodes, start: await forward([{ ...line, args: ['.', ...upstreams] }], block) };
}

export const configure: Configure = async (directives, block) => {
  const rules: Rule[] = [];
  for (const line of directives) {
    const rule = await readRule(line, block);
    const twice = rule.rcodes.find((rcode) => rules.some(({ rcodes }) => rcodes.includes(rcode)));
    if (twice !== undefined)
      throw new CorefileError(line, `an earlier line has ${rcodeNames.format(twice)}`, 'keep it in one');
    rules.push(rule);
  }
  return async (host) => {
    const steps: [Rule, Middleware][] = [];
    for (const rule of rules) await rule.start?.({ ...host, use: (step) => void steps.push([rule, step]) });
    host.use((next) => {
      const others = steps.map(([rule, step]) => ({ ...rule, ask: step(next) }));
      return (query, trail) =>
        andThen(next(query, trail), (reply) => {
          const other = others.find(({ rcodes }) => rcodes.includes(reply.rcode));
          if (!other || reply.dropped) return reply;
          const { file, line } = other.line;
          trail.explain?.('alternate', `${rcodeNames.format(reply.rcode)} leads to the line ${file}:${line}`);
          return other.ask(other.isOriginal ? { ...query, upstreamOptions: [] } : query, trail);
        });
    });
  };
};

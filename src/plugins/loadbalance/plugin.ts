import { type Prefix, parsePrefix } from '../../base/address.ts';
import { andThen } from '../../chain/maybe-async.ts';
import type { Configure, Host, Middleware } from '../../chain/plugin.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import {
  allAsOne,
  badValue,
  expectArgs,
  onlyArg,
  readChoice,
  readDuration,
  readEach,
  readOptions,
} from '../../corefile/arguments.ts';
import { type Directive, warnAbout } from '../../corefile/directive.ts';
import { Rcode } from '../../wire/constants.ts';
import { preferring, type Reordering, roundRobin } from './order.ts';
import { WeightFile } from './weights.ts';

const USAGE = 'loadbalance [round_robin | weighted FILE]';

interface LoadbalanceOptions {
  readonly file: string | undefined;
  readonly preferred: Prefix[];
  reloadInterval: number;
}

function readUse(directive: Directive): LoadbalanceOptions {
  const policy = readChoice(directive, directive.args[0] ?? 'round_robin', ['round_robin', 'weighted']);
  const [, file] =
    policy === 'weighted' ? expectArgs(directive, 2, 2, USAGE) : expectArgs(directive, 0, 1, USAGE);
  const options: LoadbalanceOptions = { file, preferred: [], reloadInterval: 30_000 };
  readOptions(directive, {
    prefer: (line) => {
      if (line.args.length === 0) warnAbout(line, '"prefer" names no prefix', 'write it as "prefer CIDR…"');
      for (const text of line.args) {
        const prefix = parsePrefix(text);
        if (!prefix) throw badValue(line, text, 'a CIDR prefix such as 10.0.0.0/8');
        options.preferred.push(prefix);
      }
    },
    ...(file !== undefined && {
      reload: (line) => {
        options.reloadInterval = readDuration(line, onlyArg(line, 'reload DURATION'));
      },
    }),
  });
  return options;
}

export const configure: Configure = async (directives, block) => {
  // As in CoreDNS, the last policy counts, and the preferred prefixes add up from the last `weighted` on.
  const directive = allAsOne(directives);
  const uses = readEach(directives, readUse);
  const { file, reloadInterval } = uses.at(-1) as LoadbalanceOptions;
  const lastWeighted = uses.findLastIndex((use) => use.file !== undefined);
  const preferred = uses.slice(Math.max(lastWeighted, 0)).flatMap((use) => use.preferred);
  const weights = file === undefined ? undefined : new WeightFile(block.resolvePath(file), block.files);
  if (weights && !(await weights.load()))
    block.warn(directive, `${file} does not exist`, 'create it; until then order is left alone');

  return (host: Host) => {
    if (weights && reloadInterval > 0) host.onStop(weights.follow(reloadInterval, host));
    const base = weights ? weights.reordering(host.random) : roundRobin(host.random, preferred.length === 0);
    host.use(middleware(preferred.length > 0 ? preferring(preferred, base) : base));
  };
};

function middleware(reorder: Reordering): Middleware {
  const balance = (reply: Reply, trail: Trail): Reply =>
    reply.rcode === Rcode.NOERROR && !reply.transfer ? reorder(reply, trail) : reply;
  return (next) => (query, trail) => andThen(next(query, trail), (reply) => balance(reply, trail));
}

import { type Prefix, parsePrefix } from '../../base/address.ts';
import { andThen } from '../../chain/and-then.ts';
import type { Configure, Host, Middleware } from '../../chain/plugin.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import {
  badValue,
  expectArgs,
  onlyArg,
  onlyOne,
  readChoice,
  readDuration,
  readOptions,
} from '../../corefile/arguments.ts';
import { Rcode } from '../../wire/constants.ts';
import { preferring, type Reordering, roundRobin } from './order.ts';
import { WeightFile } from './weights.ts';

const USAGE = 'loadbalance [round_robin | weighted FILE]';

export const configure: Configure = async (directives, block) => {
  const directive = onlyOne(directives);
  const policy = readChoice(directive, directive.args[0] ?? 'round_robin', ['round_robin', 'weighted']);
  const [, file] =
    policy === 'weighted' ? expectArgs(directive, 2, 2, USAGE) : expectArgs(directive, 0, 1, USAGE);
  const preferred: Prefix[] = [];
  let reloadInterval = 30_000;
  readOptions(directive, {
    prefer: (line) => {
      for (const text of expectArgs(line, 1, Number.POSITIVE_INFINITY, 'prefer CIDR…')) {
        const prefix = parsePrefix(text);
        if (!prefix) throw badValue(line, text, 'a CIDR prefix such as 10.0.0.0/8');
        preferred.push(prefix);
      }
    },
    ...(file !== undefined && {
      reload: (line) => {
        reloadInterval = readDuration(line, onlyArg(line, 'reload DURATION'));
      },
    }),
  });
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

import { withDeadline } from '../../chain/maybe-async.ts';
import type { Configure } from '../../chain/plugin.ts';
import { failure } from '../../chain/reply.ts';
import { badValue, expectArgs, ignoreOptions, lastOne, readDuration } from '../../corefile/arguments.ts';
import { ExtendedError, Rcode } from '../../wire/constants.ts';

export const configure: Configure = (directives) => {
  const directive = lastOne(directives);
  ignoreOptions(directive);
  const [text = '5001ms'] = expectArgs(directive, 0, 1, 'cancel [TIMEOUT]');
  const limit = readDuration(directive, text);
  if (limit === 0) throw badValue(directive, text, 'a duration above zero');
  const reason = `no answer within ${text}`;
  return (host) =>
    host.use(
      (next) => (query, trail) =>
        withDeadline(host.clock, limit, next(query, trail), () => {
          trail.doNotStore();
          trail.explain?.('cancel', reason);
          return failure('cancel', Rcode.SERVFAIL, ExtendedError.OTHER, reason);
        }),
    );
};

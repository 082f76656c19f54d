import { hostname } from 'node:os';
import { utf8Bytes } from '../../base/bytes.ts';
import { andThen } from '../../chain/and-then.ts';
import type { Configure } from '../../chain/plugin.ts';
import type { Reply } from '../../chain/reply.ts';
import { onlyOne, readOptions } from '../../corefile/arguments.ts';
import { CorefileError } from '../../corefile/directive.ts';
import { OptionCode } from '../../wire/constants.ts';

/** With the longest question, the reply still fits the smallest UDP buffer. */
const MAX_IDENTIFIER_SIZE = 224;

export const configure: Configure = (directives) => {
  const directive = onlyOne(directives);
  readOptions(directive, {});
  const data = utf8Bytes(directive.args.length > 0 ? directive.args.join(' ') : hostname());
  if (data.length > MAX_IDENTIFIER_SIZE) {
    throw new CorefileError(
      directive,
      `the identifier has ${data.length} bytes`,
      `shorten it to ${MAX_IDENTIFIER_SIZE}`,
    );
  }
  const identify = (reply: Reply): Reply => ({
    ...reply,
    options: [
      ...reply.options.filter(({ code }) => code !== OptionCode.NSID),
      { code: OptionCode.NSID, data },
    ],
  });
  return (host) =>
    host.use(
      (next) => (query, trail) =>
        query.wantsNsid ? andThen(next(query, trail), identify) : next(query, trail),
    );
};

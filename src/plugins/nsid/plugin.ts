import { hostname } from 'node:os';
import { type ByteString, utf8Bytes } from '../../base/bytes.ts';
import { andThen } from '../../chain/maybe-async.ts';
import type { Configure } from '../../chain/plugin.ts';
import type { Reply } from '../../chain/reply.ts';
import { onlyOne, readOptions } from '../../corefile/arguments.ts';
import { warnAbout } from '../../corefile/directive.ts';
import { OptionCode } from '../../wire/constants.ts';

/** With the longest question, the reply still fits the smallest UDP buffer. */
const MAX_IDENTIFIER_SIZE = 224;

export const configure: Configure = (directives) => {
  const directive = onlyOne(directives);
  readOptions(directive, {});
  const written = utf8Bytes(directive.args.length > 0 ? directive.args.join(' ') : hostname());
  const data = written.slice(0, MAX_IDENTIFIER_SIZE) as ByteString;
  if (data !== written) warnAbout(directive, `only the first ${data.length} bytes are sent`, 'shorten it');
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

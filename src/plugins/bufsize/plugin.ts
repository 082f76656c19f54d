import type { Configure } from '../../chain/plugin.ts';
import { expectArgs, firstOne, ignoreOptions, readInteger } from '../../corefile/arguments.ts';
import { MIN_UDP_SIZE } from '../../wire/constants.ts';

/** What fits the smallest IPv6 packet that every link must carry. */
const DEFAULT_SIZE = 1232;
const MAX_SIZE = 4096;

export const configure: Configure = (directives) => {
  const directive = firstOne(directives);
  ignoreOptions(directive);
  const [text] = expectArgs(directive, 0, 1, 'bufsize [SIZE]');
  const size = text === undefined ? DEFAULT_SIZE : readInteger(directive, text, MIN_UDP_SIZE, MAX_SIZE);
  return (host) =>
    host.use((next) => (query, trail) => {
      trail.limitUdpSize(size);
      return next(query, trail);
    });
};

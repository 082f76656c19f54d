import { hostname } from 'node:os';
import { utf8Bytes } from '../../base/bytes.ts';
import { VERSION } from '../../base/package-version.ts';
import type { Configure } from '../../chain/plugin.ts';
import { makeReply, type Reply } from '../../chain/reply.ts';
import { firstOne, ignoreOptions } from '../../corefile/arguments.ts';
import { RecordClass, RecordType } from '../../wire/constants.ts';
import { type LowerName, toName } from '../../wire/name.ts';
import { textData } from '../../wire/records.ts';

function textReply(name: LowerName, texts: readonly string[]): Reply {
  const answer = texts.map((text) => ({
    name,
    type: RecordType.TXT,
    class: RecordClass.CH,
    ttl: 0,
    data: textData([utf8Bytes(text)]),
  }));
  return makeReply('chaos', { answer });
}

export const configure: Configure = (directives, block) => {
  const directive = firstOne(directives);
  ignoreOptions(directive);
  block.settings.allowsAnyClass = true;
  const [version = `truename-${VERSION}`, ...authors] = directive.args;
  const texts = {
    'version.bind': [version],
    'version.server': [version],
    'authors.bind': authors.length > 0 ? [...new Set(authors)].sort() : ['The truename authors'],
    'hostname.bind': [hostname()],
    'id.server': [hostname()],
  };
  const replies = new Map(
    Object.entries(texts).map(([name, text]) => [toName(name), textReply(toName(name), text)]),
  );
  return (host) =>
    host.use((next) => (query, trail) => {
      const reply =
        query.class === RecordClass.CH && query.type === RecordType.TXT && replies.get(query.name);
      if (!reply) return next(query, trail);
      trail.dependOnConfiguration();
      trail.explain?.('chaos', 'answers about the server itself');
      return reply;
    });
};

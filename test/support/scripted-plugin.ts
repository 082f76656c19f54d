import { makeReply, type Reply } from '../../src/chain/reply.ts';
import type { Handler } from '../../src/chain/trail.ts';
import type { CustomPlugin } from '../../src/server/directives.ts';
import type { ResourceRecord } from '../../src/wire/message.ts';
import { ROOT } from '../../src/wire/name.ts';
import { parseRecord } from '../../src/wire/presentation/parse.ts';

/** The directive `scripted`, which answers from the end of the chain as a test tells it to. */
export function scripted(handler: Handler): CustomPlugin[] {
  return [{ name: 'scripted', before: 'whoami', configure: () => (host) => host.use(() => handler) }];
}

export function records(...lines: readonly string[]): ResourceRecord[] {
  return lines.map((line) => parseRecord(line, { origin: ROOT, ttl: 30 }));
}

/** A storable reply that depends on the query alone. */
export function replying(parts: (name: string, type: number) => Partial<Reply>): CustomPlugin[] {
  return scripted(({ name, type }, trail) => {
    trail.dependOnConfiguration();
    return makeReply('scripted', parts(name, type));
  });
}

export function addresses(name: string, count: number): ResourceRecord[] {
  return records(
    ...Array.from({ length: count }, (_, index) => `${name} A 10.0.${index >> 8}.${index & 0xff}`),
  );
}

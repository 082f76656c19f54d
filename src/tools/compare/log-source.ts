import { parseLoggedQuery, unwrap } from '../common/query-log.ts';
import type { StubQuery } from '../common/stub-resolver.ts';
import { detached, TextStream } from '../common/text-stream.ts';
import { counted } from '../common/words.ts';
import type { QuestionSource } from './source.ts';

/** @throws FileError */
export async function openLogSource(path: string): Promise<QuestionSource> {
  const stream = await TextStream.open(path);
  let queries = 0;
  let others = 0;
  return {
    async *questions(): AsyncGenerator<StubQuery> {
      for await (const line of stream.lines()) {
        const query = parseLoggedQuery(unwrap(line).text);
        if (query) {
          queries++;
          yield { ...query, name: detached(query.name) };
        } else others++;
      }
      if (queries > 0) return;
      throw new Error(
        `${stream.name} has ${counted(others, 'line')} and no query; add "log" to the Corefile, in its default ` +
          'format, which holds "A IN example.org. udp 40 false 512"',
      );
    },
    repeats: true,
    progress: () => (stream.size ? stream.position / stream.size : undefined),
    describe: () =>
      `The log had ${counted(queries, 'query', 'queries')} and ${counted(others, 'other line')}.`,
  };
}

import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { AdminClient } from '../../admin/client.ts';
import { typeNames } from '../../wire/mnemonics.ts';
import { parseLowerName } from '../../wire/name.ts';
import type { StubQuery } from '../common/stub-resolver.ts';
import { counted } from '../common/words.ts';
import type { QuestionSource } from './source.ts';

const BATCH_SIZE = 2000;
const MAX_QUESTIONS = 2_000_000;

/**
 * Every name that a running truename holds. They are taken at once and kept compressed, so that the
 * server does not keep a stream open for as long as the asking takes.
 */
export async function openAdminSource(server: AdminClient): Promise<QuestionSource> {
  const batches: string[] = [];
  let batch: string[] = [];
  let total = 0;
  const pack = (): void => {
    if (batch.length > 0) batches.push(deflateRawSync(batch.join('\n')).toString('latin1'));
    batch = [];
  };
  for await (const { name, type } of server.stream('names', {})) {
    if (++total > MAX_QUESTIONS)
      throw new Error(`the cluster has more than ${counted(MAX_QUESTIONS, 'name')}`);
    if (batch.push(`${type}\t${name}`) === BATCH_SIZE) pack();
  }
  pack();
  let done = 0;
  return {
    *questions(): Generator<StubQuery> {
      for (const packed of batches) {
        for (const line of inflateRawSync(Buffer.from(packed, 'latin1')).toString().split('\n')) {
          const [typeText = '', nameText = ''] = line.split('\t');
          const name = parseLowerName(nameText);
          const type = typeNames.parse(typeText);
          done++;
          if (name && type !== undefined) yield { name, type };
        }
      }
    },
    repeats: false,
    progress: () => done / total,
    describe: () => `The running server named ${counted(total, 'question')}.`,
  };
}

import type { HeldChannel } from '../transport/channel.ts';
import { MAX_MESSAGE_SIZE, OPT_SIZE } from '../wire/constants.ts';
import { type Message, type ResourceRecord, WireError } from '../wire/message.ts';
import { MessageWriter } from '../wire/writer.ts';

/** Compression pointers reach no further, and a message this small holds up the event loop for no time. */
const TARGET_SIZE = 16 * 1024;

const writer = new MessageWriter();

/** Sends records in as many messages as they need, at the pace at which the client reads (RFC 5936 §2.2). */
export async function streamRecords(
  records: Iterable<ResourceRecord>,
  request: Message,
  headerWord: number,
  channel: HeldChannel,
): Promise<void> {
  const iterator = records[Symbol.iterator]();
  let next = iterator.next();
  do {
    writer.begin();
    for (const question of request.questions) writer.question(question);
    let count = 0;
    for (; !next.done && writer.length < TARGET_SIZE; next = iterator.next(), count++) {
      if (writer.record(next.value, MAX_MESSAGE_SIZE - OPT_SIZE)) continue;
      if (count === 0) throw new WireError(`a record of ${next.value.name} fits in no message`);
      break;
    }
    if (request.edns) writer.opt({ ...request.edns, options: [] }, 0);
    writer.header(request.id, headerWord, 1, count, 0, request.edns ? 1 : 0);
    channel.send(writer.bytes.copy(channel.output, channel.reserve(), 0, writer.length));
  } while (!next.done && (await channel.drained()));
  iterator.return?.();
}

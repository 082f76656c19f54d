import type { HeldChannel } from '../transport/channel.ts';
import type { Scheduler } from '../transport/scheduler.ts';
import { MAX_MESSAGE_SIZE, OPT_SIZE } from '../wire/constants.ts';
import { type Message, type ResourceRecord, WireError } from '../wire/message.ts';
import { MessageWriter } from '../wire/writer.ts';

/** Compression pointers reach no further, and a message this small holds up the event loop for no time. */
const TARGET_SIZE = 16 * 1024;

/** One that is under way may hold all the records of a large Service. */
const MAX_TRANSFERS = 4;

const writer = new MessageWriter();

/** A message takes its turn as a costly question does, since any number of transfers may be under way. */
function inTurn(scheduler: Scheduler, channel: HeldChannel, work: () => void): Promise<void> {
  return new Promise((resolve, reject) => {
    const run = (): void => {
      try {
        if (channel.patience > 0) work();
        resolve();
      } catch (error) {
        reject(error);
      }
    };
    scheduler.defer({ client: channel.clientAddress(), size: 0, isCostly: () => true, run });
  });
}

/** Sends records in as many messages as they need, at the pace at which the client reads (RFC 5936 §2.2). */
async function streamRecords(
  records: Iterable<ResourceRecord>,
  request: Message,
  headerWord: number,
  channel: HeldChannel,
  scheduler: Scheduler,
): Promise<void> {
  const iterator = records[Symbol.iterator]();
  let next: IteratorResult<ResourceRecord> | undefined;
  const sendMessage = (): void => {
    next ??= iterator.next();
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
  };
  while (!next?.done && (await channel.drained())) await inTurn(scheduler, channel, sendMessage);
  iterator.return?.();
}

/** A server's outgoing transfers. Past the limit they wait, in order of arrival. */
export class ZoneTransfers {
  readonly #scheduler: Scheduler;
  readonly #waiting: (() => void)[] = [];
  #running = 0;

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler;
  }

  async send(
    records: Iterable<ResourceRecord>,
    request: Message,
    headerWord: number,
    channel: HeldChannel,
  ): Promise<void> {
    if (this.#running < MAX_TRANSFERS) this.#running++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      await streamRecords(records, request, headerWord, channel, this.#scheduler);
    } finally {
      const wake = this.#waiting.shift();
      if (wake) wake();
      else this.#running--;
    }
  }
}

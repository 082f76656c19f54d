import { MAX_MESSAGE_SIZE, OPT_SIZE } from './constants.ts';
import { type Message, WireError } from './message.ts';
import { MessageWriter, optionsSize } from './writer.ts';

const writer = new MessageWriter();

/** @throws WireError if the message takes more than 65,535 octets. */
export function encodeMessage(message: Message): Buffer {
  const { questions, answer, authority, additional, edns } = message;
  const limit = MAX_MESSAGE_SIZE - (edns ? OPT_SIZE + optionsSize(edns.options) : 0);
  const word = message.flags | (message.opcode << 11) | (message.rcode & 0xf);
  writer.begin();
  writer.header(
    message.id,
    word,
    questions.length,
    answer.length,
    authority.length,
    additional.length + (edns ? 1 : 0),
  );
  let fits = true;
  for (const question of questions) {
    if (fits) writer.question(question);
    fits = writer.length <= limit;
  }
  for (const section of [answer, authority, additional]) {
    for (const record of section) fits &&= writer.record(record, limit);
  }
  if (!fits) throw new WireError(`the message is longer than ${MAX_MESSAGE_SIZE} octets`);
  if (edns) writer.opt(edns, message.rcode);
  const bytes = Buffer.allocUnsafe(writer.length);
  writer.bytes.copy(bytes, 0, 0, writer.length);
  return bytes;
}

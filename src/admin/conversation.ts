import { once } from 'node:events';
import type { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { MAX_REQUEST_BYTES, type ResponseLine } from './protocol.ts';

/** An `undefined` among them is no item, but a point at which long work may be paused. */
export type Items<Item> = Iterable<Item | undefined> | AsyncIterable<Item | undefined>;

/** `signal` says that the command has gone. */
export type Respond = (request: Record<string, unknown>, signal: AbortSignal) => Promise<Items<unknown>>;

const REQUEST_DEADLINE = 5000;
/** Milliseconds of work after which queries get their turn. */
const TURN_LENGTH = 2;
/** Long enough for someone who reads the output in a pager. */
const READER_PATIENCE = 600_000;

export function lineOf(frame: ResponseLine<unknown>): string {
  return `${JSON.stringify(frame)}\n`;
}

/** Serves one connection: reads its request, and sends the items no faster than they are read. */
export async function converse(socket: Socket, respond: Respond, clock: Clock): Promise<void> {
  const gone = new AbortController();
  const { signal } = gone;
  socket.on('close', () => gone.abort());
  let last: ResponseLine<unknown> = { end: true };
  try {
    const items = await respond(parseRequest(await readLine(socket, clock)), signal);
    let turnBegan = clock.now();
    for await (const item of items) {
      if (signal.aborted) return;
      const isTurnOver = clock.now() - turnBegan >= TURN_LENGTH;
      if (item === undefined && !isTurnOver) continue;
      const hasRoom = socket.write(item === undefined ? '\n' : lineOf({ item }));
      if (hasRoom && !isTurnOver) continue;
      if (!hasRoom) {
        const timer = clock.after(READER_PATIENCE, () => socket.destroy());
        await once(socket, 'drain', { signal }).finally(() => timer.cancel());
      }
      await nextTurn();
      turnBegan = clock.now();
    }
  } catch (error) {
    last = { error: messageOf(error) };
  }
  if (signal.aborted) return;
  const timer = clock.after(READER_PATIENCE, () => socket.destroy());
  socket.once('close', () => timer.cancel()).end(lineOf(last), () => socket.destroy());
}

/** Whatever follows the line is read and dropped, which is how a hang-up is noticed. */
function readLine(socket: Socket, clock: Clock): Promise<string> {
  return new Promise((resolve, reject) => {
    let received = Buffer.alloc(0);
    const timer = clock.after(REQUEST_DEADLINE, () => finish(new Error('no request came in time')));
    function finish(outcome: string | Error): void {
      timer.cancel();
      socket.off('data', take);
      if (outcome instanceof Error) reject(outcome);
      else resolve(outcome);
    }
    function take(chunk: Buffer): void {
      received = Buffer.concat([received, chunk]);
      const end = received.subarray(0, MAX_REQUEST_BYTES).indexOf('\n');
      if (end >= 0) finish(received.toString('utf8', 0, end));
      else if (received.length >= MAX_REQUEST_BYTES)
        finish(new Error(`a request has at most ${MAX_REQUEST_BYTES} bytes`));
    }
    socket.on('data', take).once('close', () => finish(new Error('the command hung up')));
  });
}

function parseRequest(line: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(line) };
  } catch {
    throw new Error('a request is one line of JSON');
  }
}

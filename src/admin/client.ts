import { connect } from 'node:net';
import { join } from 'node:path';
import { codeOf, messageOf } from '../base/errors.ts';
import type { InputOf, ItemOf, RequestName, ResponseLine } from './protocol.ts';
import { checkPathLength, isDead, ownDirectories, SOCKET_NAME, socketPlaces } from './socket-files.ts';

/** No server was found, or it could not be heard to the end. */
export class UnreachableError extends Error {}

/** The server understood the request, and says why it cannot meet it. */
export class RefusedError extends Error {}

const MAX_LINE_LENGTH = 16 * 1024 * 1024;
const SILENCE_LIMIT = 20_000;

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such socket',
  ECONNREFUSED: 'no server listens there',
  EACCES: "permission denied; run the command as the server's user",
};

/** Speaks to one server's admin endpoint. It loads none of the server's code. */
export class AdminClient {
  readonly path: string;

  constructor(path: string) {
    this.path = path;
  }

  /** Every running server of our own user that has its socket in the usual place. */
  static async discover(): Promise<AdminClient[]> {
    const found: AdminClient[] = [];
    for (const directory of socketPlaces().flatMap(ownDirectories)) {
      const path = join(directory, SOCKET_NAME);
      if (!(await isDead(path))) found.push(new AdminClient(path));
    }
    return found;
  }

  /** The first item of the reply. */
  async get<Name extends RequestName>(request: Name, input: InputOf<Name>): Promise<ItemOf<Name>> {
    for await (const item of this.stream(request, input)) return item;
    throw new Error('the server sent an empty reply');
  }

  /**
   * The server sends no faster than the items are taken, and stops when the loop is left.
   * @throws UnreachableError, RefusedError
   */
  async *stream<Name extends RequestName>(request: Name, input: InputOf<Name>): AsyncGenerator<ItemOf<Name>> {
    for await (const frame of this.#frames<ItemOf<Name>>({ ...input, request })) {
      if ('error' in frame) throw new RefusedError(frame.error);
      if ('end' in frame) return;
      yield frame.item;
    }
    throw new UnreachableError(`the server at ${this.path} went away before it had finished`);
  }

  async *#frames<Item>(request: object): AsyncGenerator<ResponseLine<Item>> {
    let silence: NodeJS.Timeout | undefined;
    try {
      checkPathLength(this.path);
      const socket = connect({ path: this.path }).setEncoding('utf8');
      const giveUp = (): unknown => socket.destroy(new Error(`it was silent for ${SILENCE_LIMIT / 1000} s`));
      socket.write(`${JSON.stringify(request)}\n`);
      silence = setTimeout(giveUp, SILENCE_LIMIT);
      let rest = '';
      for await (const chunk of socket) {
        // Time that our own reader takes is not the server's silence.
        clearTimeout(silence);
        const lines = (rest + chunk).split('\n');
        rest = lines.pop() as string;
        if (rest.length > MAX_LINE_LENGTH) throw new Error('its reply is too long');
        for (const line of lines) if (line !== '') yield { ...JSON.parse(line) };
        silence = setTimeout(giveUp, SILENCE_LIMIT);
      }
    } catch (error) {
      const cause = CAUSES[codeOf(error) ?? ''] ?? messageOf(error);
      throw new UnreachableError(`cannot reach the server at ${this.path}: ${cause}`);
    } finally {
      clearTimeout(silence);
    }
  }
}

import { createSocket } from 'node:dgram';
import { formatHostPort, type HostPort } from '../../base/address.ts';
import type { Runtime } from '../../base/runtime.ts';
import { Flag, Opcode, Rcode, RecordClass, RecordType } from '../../wire/constants.ts';
import { decodeMessage } from '../../wire/decode.ts';
import { encodeMessage } from '../../wire/encode.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';
import type { Name } from '../../wire/name.ts';

const ATTEMPTS = 3;
const ATTEMPT_TIMEOUT = 2000;

function notifyMessage(id: number, soa: ResourceRecord): Buffer {
  const questions = [{ name: soa.name, type: RecordType.SOA, class: RecordClass.IN }];
  const sections = { answer: [soa], authority: [], additional: [] };
  return encodeMessage({
    id,
    flags: Flag.AA,
    opcode: Opcode.NOTIFY,
    rcode: 0,
    questions,
    ...sections,
    edns: undefined,
  });
}

/** Undefined unless the bytes are the reply to our message. */
function rcodeOfReply(bytes: Buffer, id: number): number | undefined {
  try {
    const reply = decodeMessage(bytes);
    return reply.id === id && reply.flags & Flag.QR ? reply.rcode : undefined;
  } catch {
    return undefined;
  }
}

/** Sends NOTIFY messages (RFC 1996) to one secondary, one at a time. Each zone waits at most once. */
export class Notifier {
  readonly #runtime: Runtime;
  readonly #peer: HostPort;
  readonly #source: string | undefined;
  readonly #waiting = new Map<Name, ResourceRecord>();
  /** Ends the exchange under way, if there is one. */
  #abort: (() => void) | undefined;

  constructor(runtime: Runtime, peer: HostPort, source: string | undefined) {
    this.#source = source;
    this.#runtime = runtime;
    this.#peer = peer;
  }

  enqueue(soa: ResourceRecord): void {
    this.#waiting.set(soa.name, soa);
    if (!this.#abort) this.#sendNext();
  }

  close(): void {
    this.#waiting.clear();
    this.#abort?.();
  }

  #sendNext(): void {
    const [soa] = this.#waiting.values();
    this.#abort = undefined;
    if (!soa) return;
    this.#waiting.delete(soa.name);
    this.#abort = this.#exchange(soa, (problem) => {
      const peer = formatHostPort(this.#peer);
      if (problem)
        this.#runtime.log.warning(
          `NOTIFY for zone ${JSON.stringify(soa.name)} to ${peer} failed: ${problem}`,
        );
      this.#sendNext();
    });
  }

  #exchange(soa: ResourceRecord, onEnd: (problem?: string) => void): () => void {
    const id = this.#runtime.random.below(0x10000);
    const socket = createSocket(this.#peer.host.includes(':') ? 'udp6' : 'udp4').unref();
    let attempts = 1;
    let problem = 'no reply';
    let connected = false;
    let ended = false;
    const timer = this.#runtime.clock.every(ATTEMPT_TIMEOUT, () =>
      ++attempts > ATTEMPTS ? end(problem) : send(),
    );

    function send(): void {
      if (connected && !ended) socket.send(notifyMessage(id, soa));
    }
    function end(reason?: string): void {
      if (ended) return;
      ended = true;
      timer.cancel();
      socket.close();
      onEnd(reason);
    }

    socket.on('error', (error) => {
      problem = error.message;
    });
    socket.on('message', (bytes) => {
      const rcode = rcodeOfReply(bytes, id);
      if (rcode !== undefined)
        end(rcode === Rcode.NOERROR ? undefined : `it answered ${rcodeNames.format(rcode)}`);
    });
    socket.on('connect', () => {
      connected = true;
      send();
    });
    socket.bind(0, this.#source, () => socket.connect(this.#peer.port, this.#peer.host));
    return end;
  }
}

import type { Agent, ClientRequest, IncomingMessage } from 'node:http';
import type { RequestOptions } from 'node:https';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Timer } from '../base/clock.ts';
import type { Fields } from '../base/json-fields.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Access, Credentials } from './credentials.ts';
import { parseReply, ReplyError, SilenceError, StatusError } from './http-errors.ts';
import { type Handshake, Trust } from './trust.ts';

export interface Call {
  readonly method?: 'GET' | 'POST' | 'PATCH';
  readonly path: string;
  /** Empty values are left out. */
  readonly query?: Readonly<Record<string, string | number>>;
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent as JSON. */
  readonly body?: unknown;
  readonly signal: AbortSignal;
  /** The call fails after this many milliseconds without a byte. */
  readonly patience: number;
  /** Makes `patience` the limit for the whole call. */
  readonly strict?: boolean;
  readonly maxBytes: number;
  /** The reply's head has come, and says 2xx. */
  onAccepted?(): void;
}

/** Takes a reply piece by piece. The next piece waits for a promise that it returns. */
export type Consumer = (piece: Buffer) => void | Promise<void>;

/** Hears when a request has its status code, or `<error>`. */
type Recorder = (method: string, code: string, seconds: number) => void;

interface Http {
  readonly agent: Agent;
  request(url: URL, options: RequestOptions): ClientRequest;
}

/** A kubelet replaces a token two minutes or more before it expires. */
const CREDENTIALS_LIFE = 30_000;
/** A slow reply may be worth waiting for. A connection that does not open is better tried anew. */
const CONNECT_PATIENCE = 5000;
const MAX_STATUS_BYTES = 64 << 10;
/** About a millisecond of parsing. Node alone would hand over 2 MiB before it serves another socket. */
const BYTES_PER_TURN = 64 << 10;

/** JSON over HTTP/1.1 on kept connections, with limits on the time and size of every reply. */
export class HttpClient {
  readonly #access: Access;
  readonly #runtime: Runtime;
  readonly #http: Http;
  readonly #record: Recorder | undefined;
  #credentials: Promise<Credentials> | undefined;
  #credentialsExpireAt = 0;
  #trust: { readonly pem: string; readonly trust: Trust } | undefined;

  static async open(access: Access, runtime: Runtime, record?: Recorder): Promise<HttpClient> {
    // Not imported: that would touch every export of the module, and some load megabytes of code.
    const http =
      access.server.protocol === 'https:'
        ? process.getBuiltinModule('node:https')
        : process.getBuiltinModule('node:http');
    const agent = new http.Agent({ keepAlive: true, maxFreeSockets: 16, timeout: 60_000, noDelay: true });
    if (access.proxy)
      (await import('./proxy.ts')).routeThrough(agent, access.proxy, access.server.protocol === 'https:');
    return new HttpClient(access, runtime, { agent, request: http.request }, record);
  }

  private constructor(access: Access, runtime: Runtime, http: Http, record: Recorder | undefined) {
    this.#access = access;
    this.#runtime = runtime;
    this.#http = http;
    this.#record = record;
  }

  /** @throws StatusError, SilenceError, ReplyError, the system's error, or whatever `consume` throws. */
  async stream(call: Call, consume: Consumer): Promise<void> {
    try {
      await this.#tryAuthorities(call, await this.#currentCredentials(), consume);
    } catch (error) {
      if (call.signal.aborted) throw error;
      if (!(error instanceof StatusError) || error.status === 401) {
        // Files may have rotated. An exec plugin's credentials last longer, and only a 401 ends them.
        if (error instanceof StatusError || this.#credentialsExpireAt - this.#wallTime <= CREDENTIALS_LIFE) {
          this.forgetCredentials();
        }
        // Whatever killed this connection has probably killed the idle ones.
        for (const socket of Object.values(this.#http.agent.freeSockets).flat()) socket?.destroy();
      }
      throw error;
    }
  }

  forgetCredentials(): void {
    this.#credentialsExpireAt = 0;
  }

  close(): void {
    this.#http.agent.destroy();
  }

  get #wallTime(): number {
    return this.#runtime.clock.wallTime();
  }

  #currentCredentials(): Promise<Credentials> {
    if (this.#credentials && this.#wallTime < this.#credentialsExpireAt) return this.#credentials;
    this.#credentialsExpireAt = this.#wallTime + CREDENTIALS_LIFE;
    this.#credentials = (async () => {
      const credentials = await this.#access.credentials();
      if (credentials.expiresAt) this.#credentialsExpireAt = credentials.expiresAt;
      return credentials;
    })();
    return this.#credentials;
  }

  #trustOf({ ca, cert, key }: Credentials): Trust {
    const pem = [ca, cert, key].join();
    if (this.#trust?.pem !== pem) this.#trust = { pem, trust: new Trust({ ca, cert, key }) };
    return this.#trust.trust;
  }

  /** A failed handshake has sent nothing, so any call may be repeated. */
  async #tryAuthorities(call: Call, credentials: Credentials, consume: Consumer): Promise<void> {
    const { server, serverName = server.hostname.replace(/^\[|\]$/g, '') } = this.#access;
    const trust = server.protocol === 'https:' ? this.#trustOf(credentials) : undefined;
    for (let left = trust?.attempts ?? 1; ; left--) {
      const attempt = trust?.attempt(serverName);
      try {
        return await this.#exchange(call, () => this.#send(call, credentials, attempt), consume);
      } catch (error) {
        if (!attempt?.failed(error) || left === 1) throw error;
      }
    }
  }

  #send(
    call: Call,
    { authorization, headers: identity, ca, cert, key }: Credentials,
    attempt?: Handshake,
  ): ClientRequest {
    const { server, insecure } = this.#access;
    const url = new URL(server.pathname.replace(/\/$/, '') + call.path, server);
    for (const [name, value] of Object.entries(call.query ?? {})) {
      if (value !== '') url.searchParams.set(name, String(value));
    }
    const headers = {
      accept: 'application/json',
      'user-agent': 'truename',
      ...(authorization && { authorization }),
      ...identity,
      ...(call.body !== undefined && { 'content-type': 'application/json' }),
      ...call.headers,
    };
    // The agent tells kept connections apart by the PEM text, not by the context.
    const tls = { ca, cert, key, ...attempt?.options, rejectUnauthorized: !insecure };
    const request = this.#http.request(url, {
      method: call.method,
      agent: this.#http.agent,
      headers,
      ...tls,
    });
    return request.end(call.body === undefined ? undefined : JSON.stringify(call.body));
  }

  async #exchange(call: Call, send: () => ClientRequest, consume: Consumer): Promise<void> {
    const { clock } = this.#runtime;
    call.signal.throwIfAborted();
    const startedAt = clock.now();
    const request = send();
    let response: IncomingMessage | undefined;
    const firstPatience = Math.min(call.patience, CONNECT_PATIENCE);
    let heardAt = startedAt;
    let timer: Timer;
    const fail = (error: Error): void => void (response ?? request).destroy(error);
    const abort = (): void => fail(new Error('the request was cancelled'));
    const checkPatience = (): void => {
      const patience = response || request.writableFinished ? call.patience : firstPatience;
      const left = heardAt + patience - clock.now();
      if (left > 0) timer = clock.after(left, checkPatience);
      else fail(new SilenceError(patience));
    };
    timer = clock.after(firstPatience, checkPatience);
    call.signal.addEventListener('abort', abort);
    try {
      response = await new Promise<IncomingMessage>((resolve, reject) => {
        request.on('response', resolve).on('error', reject);
      }).finally(() => {
        heardAt = call.strict ? startedAt : clock.now();
      });
      const { statusCode = 0, headers } = response;
      this.#record?.(request.method, String(statusCode), (clock.now() - startedAt) / 1000);
      if (statusCode >= 300)
        throw new StatusError(statusCode, await statusIn(response), headers['retry-after']);
      call.onAccepted?.();
      await readBody(response, call.maxBytes, (piece) => {
        if (!call.strict) heardAt = clock.now();
        call.signal.throwIfAborted();
        return consume(piece);
      });
    } catch (error) {
      if (!response) this.#record?.(request.method, '<error>', (clock.now() - startedAt) / 1000);
      throw error;
    } finally {
      timer.cancel();
      call.signal.removeEventListener('abort', abort);
      if (!response?.complete) request.destroy();
    }
  }
}

async function readBody(response: IncomingMessage, maxBytes: number, consume: Consumer): Promise<void> {
  let total = 0;
  let totalAtLastTurn = 0;
  for await (const piece of response as AsyncIterable<Buffer>) {
    total += piece.length;
    if (total > maxBytes) throw new ReplyError(`the reply has more than ${maxBytes} bytes`);
    await consume(piece);
    if (total - totalAtLastTurn < BYTES_PER_TURN) continue;
    totalAtLastTurn = total;
    await nextTurn();
  }
}

/** For a reply that is small enough to parse at once. */
export async function collectJson(read: (consume: Consumer) => Promise<void>): Promise<Fields> {
  const pieces: Buffer[] = [];
  await read((piece) => void pieces.push(piece));
  return parseReply(Buffer.concat(pieces).toString(), 'the reply');
}

/** A proxy's error page is no Status, and the code alone says enough. */
function statusIn(response: IncomingMessage): Promise<unknown> {
  return collectJson((consume) => readBody(response, MAX_STATUS_BYTES, consume)).catch(() => undefined);
}

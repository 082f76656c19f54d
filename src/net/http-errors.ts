import type { Fields } from '../base/json-fields.ts';

/** A longer wait than this would leave the data stale for no good reason. */
const MAX_RETRY_AFTER = 60_000;

/** The server answered, and said no. */
export class StatusError extends Error {
  readonly status: number;
  /** How long the server asked us to stay away, in milliseconds. */
  readonly retryAfter: number;

  /** `body` is a Kubernetes Status, or anything else that came in its place. */
  constructor(status: number, body: unknown, retryAfterHeader?: string) {
    const { message, details } = Object(body) as Fields;
    super(
      `status ${status}${typeof message === 'string' ? `: ${JSON.stringify(message.slice(0, 400))}` : ''}`,
    );
    this.status = status;
    const seconds = Number(retryAfterHeader ?? Object(details).retryAfterSeconds);
    this.retryAfter = seconds > 0 ? Math.min(seconds * 1000, MAX_RETRY_AFTER) : 0;
  }
}

/** The connection stayed open, but what was due did not come. */
export class SilenceError extends Error {
  constructor(milliseconds: number) {
    super(`no reply within ${milliseconds / 1000} s`);
  }
}

/** What the server sent is malformed or too large, so reading the same again would not help. */
export class ReplyError extends Error {}

export function statusOf(error: unknown): number | undefined {
  return error instanceof StatusError ? error.status : undefined;
}

export function parseReply(text: string, what: string): Fields {
  try {
    const value: unknown = JSON.parse(text);
    if (typeof value === 'object' && value !== null) return value as Fields;
  } catch {
    // Reported below, without the parser's quotation of the reply.
  }
  throw new ReplyError(`${what} is not a JSON object`);
}

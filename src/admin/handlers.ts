import { cacheDump, cacheFlush } from './cache.ts';
import type { Items } from './conversation.ts';
import { explain } from './explain.ts';
import { findings } from './findings.ts';
import type { InputOf, ItemOf, RequestName } from './protocol.ts';
import type { AdminContext } from './request.ts';
import { clusterNames, status } from './status.ts';
import { top } from './top.ts';

/** The input is as the command sent it, so a handler checks what it uses. */
type RequestHandler<Name extends RequestName> = (
  subject: AdminContext,
  input: InputOf<Name>,
  signal: AbortSignal,
) => Items<ItemOf<Name>>;

const HANDLERS: { readonly [Name in RequestName]: RequestHandler<Name> } = {
  status,
  names: clusterNames,
  explain,
  top,
  findings,
  cacheDump,
  cacheFlush,
};

export function handle(
  subject: AdminContext,
  input: Record<string, unknown>,
  signal: AbortSignal,
): Items<unknown> {
  const name = String(input.request);
  if (!Object.hasOwn(HANDLERS, name)) throw new Error(`this server knows no request ${JSON.stringify(name)}`);
  return HANDLERS[name as RequestName](subject, input as never, signal);
}

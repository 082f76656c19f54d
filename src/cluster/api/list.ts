import type { Call } from '../../net/http-client.ts';
import { parseReply, ReplyError } from '../../net/http-errors.ts';
import { descriptorOf, type Kind } from '../kinds.ts';
import { isVersion } from '../objects.ts';
import type { ApiClient } from './api-client.ts';
import { JsonList } from './json-list.ts';
import type { Schema } from './protobuf.ts';
import { PROTOBUF_MAGIC, ProtobufList } from './protobuf-list.ts';

const PAGE_SIZE = 500;
/** Several times the pods of the largest supported cluster. With `MAX_PAGES`, it ends a list that does not. */
const MAX_ITEMS = 1_000_000;
const MAX_PAGES = 10_000;

const PROTOBUF_OR_JSON = { accept: 'application/vnd.kubernetes.protobuf,application/json' };
const AS_METADATA = 'as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
/** As a call's headers, it gets each item's name and version alone. */
export const METADATA_ONLY: Readonly<Record<string, string>> = {
  accept: `application/vnd.kubernetes.protobuf;${AS_METADATA},application/json;${AS_METADATA},application/json`,
};

const NAME_AND_VERSION: Schema = {
  1: ['metadata', { 1: ['name', 'string'], 6: ['resourceVersion', 'string'] }],
};

/** Gets undefined in place of an item that is too large to read. */
type ItemReader = (item: unknown) => void;

/** Reads one page. Gives the list's resource version, and the token for the next page if there is one. */
export async function listPage(
  client: ApiClient,
  kind: Kind,
  call: Call,
  onItem: ItemReader,
): Promise<{ version: string; next: string }> {
  const schema = call.headers === METADATA_ONLY ? NAME_AND_VERSION : descriptorOf(kind).schema;
  let list: JsonList | ProtobufList | undefined;
  await client.stream({ headers: schema && PROTOBUF_OR_JSON, ...call }, (piece) => {
    list ??=
      schema && piece[0] === PROTOBUF_MAGIC.charCodeAt(0)
        ? new ProtobufList(schema, onItem)
        : new JsonList((json) => onItem(json && parseReply(json, 'an item of the list')));
    list.push(piece);
  });
  const { resourceVersion: version, continue: next } = list?.end() ?? {};
  if (!isVersion(version)) throw new ReplyError('the list has no resource version');
  return { version, next: typeof next === 'string' ? next : '' };
}

/** Reads at most `maxPages`. Gives the resource version that the items belong to, or undefined if more are left. */
export async function listPages(
  client: ApiClient,
  kind: Kind,
  call: Call,
  onItem: ItemReader,
  maxPages: number,
): Promise<string | undefined> {
  let query: Call['query'] = { limit: PAGE_SIZE, ...call.query };
  for (let pages = 0; pages < maxPages; pages++) {
    const { version, next } = await listPage(client, kind, { ...call, query }, onItem);
    if (!next) return version;
    query = { ...query, resourceVersion: '', resourceVersionMatch: '', continue: next };
  }
  return undefined;
}

/** Reads every page, and gives the resource version that the items belong to. */
export async function listAll(
  client: ApiClient,
  kind: Kind,
  call: Call,
  onItem: ItemReader,
): Promise<string> {
  let items = 0;
  const counted: ItemReader = (item) => {
    if (++items > MAX_ITEMS) throw new ReplyError(`the list has more than ${MAX_ITEMS} items`);
    onItem(item);
  };
  const version = await listPages(client, kind, call, counted, MAX_PAGES);
  if (!version) throw new ReplyError(`the list has more than ${MAX_PAGES} pages`);
  return version;
}

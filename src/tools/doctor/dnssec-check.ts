import { formatHostPort, type HostPort } from '../../base/address.ts';
import { Flag, Rcode, RecordType } from '../../wire/constants.ts';
import type { Message } from '../../wire/message.ts';
import { rcodeNames, typeNames } from '../../wire/mnemonics.ts';
import { type LowerName, ROOT } from '../../wire/name.ts';
import { isReply } from '../common/stub-resolver.ts';
import { type Examination, freshName } from './examination.ts';

/** No client here sets CD: some caches would hand the unchecked answer to everyone after it. */
const CLIENTS = {
  plain: { edns: false },
  validating: { dnssecOk: true },
} as const;

type ClientKind = keyof typeof CLIENTS;

const PROOF_TYPES: readonly number[] = [RecordType.RRSIG, RecordType.NSEC, RecordType.NSEC3];
const CLIENT_WORDS = { plain: 'a client without EDNS', validating: 'a client that sets DO' } as const;

const isSigned = ({ answer, authority }: Message): boolean =>
  [...answer, ...authority].some(({ type }) => type === RecordType.RRSIG);

/** The rcode and the types of the answer, which every client is owed alike. */
function substanceOf({ rcode, answer }: Message): string {
  const types = answer.flatMap(({ type }) => (PROOF_TYPES.includes(type) ? [] : typeNames.format(type)));
  return [rcodeNames.format(rcode), ...new Set(types.sort())].join(' ');
}

const shapeOf = (reply: Message): string =>
  `${substanceOf(reply)}, ${isSigned(reply) ? 'signed' : 'unsigned'}, AD ${reply.flags & Flag.AD ? 'set' : 'clear'}`;

/**
 * Two kinds of client ask two fresh names, in opposite orders. What each gets must not depend on who
 * came first. A name that the operator knows to be signed is asked too.
 */
export async function checkDnssec(
  server: HostPort,
  signedName: LowerName | undefined,
  { asker, notes, runtime }: Examination,
): Promise<void> {
  const address = formatHostPort(server);

  /** Undefined at the first failure, which says nothing about the cache. */
  async function askInTurn(
    name: LowerName | undefined,
    clients: ClientKind[],
  ): Promise<Message[] | undefined> {
    const replies: Message[] = [];
    for (const client of clients) {
      const heard = name && (await asker.ask(server, { name, type: RecordType.A, ...CLIENTS[client] }));
      if (!heard || !isReply(heard) || (heard.rcode !== Rcode.NOERROR && heard.rcode !== Rcode.NXDOMAIN))
        return undefined;
      replies.push(heard);
    }
    return replies;
  }

  const fresh = (): LowerName | undefined => freshName(signedName ?? ROOT, runtime.random);
  const [plainFirst, validatingSecond] = (await askInTurn(fresh(), ['plain', 'validating'])) ?? [];
  const [validatingFirst, plainSecond] =
    (plainFirst && (await askInTurn(fresh(), ['validating', 'plain']))) ?? [];
  const faults: string[] = [];
  for (const [client, first, second] of [
    ['plain', plainFirst, plainSecond],
    ['validating', validatingFirst, validatingSecond],
  ] as const) {
    if (!first || !second || shapeOf(first) === shapeOf(second)) continue;
    faults.push(
      `${CLIENT_WORDS[client]} gets "${shapeOf(first)}" if it asks first, and "${shapeOf(second)}" after another client`,
    );
  }
  const [miss, validated, hit] = (await askInTurn(signedName, ['plain', 'validating', 'plain'])) ?? [];
  if (miss && validated && hit && new Set([miss, validated, hit].map(substanceOf)).size > 1) {
    faults.push(
      `three clients in a row get ${[miss, validated, hit].map((each) => `"${substanceOf(each)}"`).join(', ')} for ${signedName}`,
    );
  }
  if ([plainFirst, plainSecond, miss, hit].some((reply) => reply && isSigned(reply))) {
    faults.push('a client without EDNS gets signatures');
  }
  for (const fault of faults) notes.clue('dnssec', 'seen', `${address}: ${fault}`);
  if (faults.length > 0) return;
  if ([validatingFirst, validated].some((reply) => reply && isSigned(reply))) {
    notes.clue(
      'dnssec',
      'note',
      `${address} gave each kind of client the same signed answer, whoever asked first`,
    );
  } else
    notes.clue('dnssec', 'note', `${address} gave no signed answer to test with; name one with --signed`);
}

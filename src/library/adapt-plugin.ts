import { formatAddress } from '../base/address.ts';
import { waitAtMost } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import type { Host, Middleware, Start } from '../chain/plugin.ts';
import { failure, makeReply, type Reply } from '../chain/reply.ts';
import { readEach, readOptions } from '../corefile/arguments.ts';
import { CorefileError, type Directive } from '../corefile/directive.ts';
import type { CustomPlugin } from '../server/directives.ts';
import { ExtendedError, Rcode } from '../wire/constants.ts';
import { rcodeNames, typeNames } from '../wire/mnemonics.ts';
import { parseRecord } from '../wire/presentation/parse.ts';
import type { Answer, Plugin } from './types.ts';

type Resolve = ReturnType<Plugin['setup']>;

/** By then a stub resolver has asked again. */
const DEADLINE = 5000;
const MAX_WAITING = 1000;

/** Puts a user's plugin on the chain, where nothing that it does can fail more than its own query. */
export function adaptPlugin(plugin: Plugin): CustomPlugin {
  function setUp(line: Directive): Resolve {
    readOptions(line, {});
    try {
      return plugin.setup(line.args);
    } catch (error) {
      throw new CorefileError(line, messageOf(error), 'correct this line');
    }
  }
  return {
    name: plugin.name,
    before: plugin.before,
    configure(directives): Start {
      const resolvers = readEach(directives, setUp);
      return (host) => {
        for (const resolve of resolvers) host.use(stepOf(plugin.name, resolve, host));
      };
    },
  };
}

function stepOf(name: string, resolve: Resolve, { clock }: Host): Middleware {
  const fail = (error: unknown): Reply =>
    failure(name, Rcode.SERVFAIL, ExtendedError.OTHER, messageOf(error));
  let waiting = 0;

  async function wait(answer: PromiseLike<Answer | undefined>): Promise<Reply | undefined> {
    waiting++;
    const reply = Promise.resolve(answer)
      .then((late) => late && replyOf(name, late))
      .catch(fail);
    const isInTime = await waitAtMost(clock, DEADLINE, reply);
    waiting--;
    return isInTime ? reply : fail(`no answer in ${DEADLINE} ms`);
  }

  return (next) => (query, trail) => {
    // Reading the client also keeps the reply out of the answer table, which cannot know what the plugin reads.
    const client = formatAddress(trail.client().address);
    if (waiting >= MAX_WAITING) return fail(`${MAX_WAITING} queries are waiting already`);
    const conclude = (reply: Reply | undefined): Reply | Promise<Reply> => {
      trail.explain?.(name, reply ? 'answers' : 'passes the query on');
      return reply ?? next(query, trail);
    };
    let reply: Reply | undefined;
    try {
      const answer = resolve({ name: query.name, type: typeNames.format(query.type), client });
      if (answer && 'then' in answer) return wait(answer).then(conclude);
      reply = answer && replyOf(name, answer);
    } catch (error) {
      reply = fail(error);
    }
    return conclude(reply);
  };
}

function replyOf(plugin: string, { rcode: text = 'NOERROR', answer = [], authority = [] }: Answer): Reply {
  const rcode = rcodeNames.parse(text);
  if (rcode === undefined) throw new Error(`${JSON.stringify(text)} is not an rcode`);
  return makeReply(plugin, {
    rcode,
    authoritative: rcode === Rcode.NOERROR || rcode === Rcode.NXDOMAIN,
    answer: answer.map((line) => parseRecord(line)),
    authority: authority.map((line) => parseRecord(line)),
  });
}

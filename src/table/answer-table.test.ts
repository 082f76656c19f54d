import { describe, expect, it } from 'vitest';
import { dataOf, makeQuery } from '../../test/support/dns-client.ts';
import { addresses } from '../../test/support/scripted-plugin.ts';
import { seededRandom } from '../../test/support/test-runtime.ts';
import { Versions } from '../base/versions.ts';
import { makeReply } from '../chain/reply.ts';
import { Dependencies } from '../chain/trail.ts';
import { queryOf } from '../server/query-client.ts';
import { decodeMessage } from '../wire/decode.ts';
import { encodeMessage } from '../wire/encode.ts';
import { AnswerTable, NOT_FOUND } from './answer-table.ts';
import { ImageCompiler } from './compile.ts';
import { Renderer } from './render.ts';
import { Request } from './request.ts';

function requestFor(name) {
  const request = new Request();
  const bytes = encodeMessage(makeQuery(name));
  expect(request.scan(bytes, 0, bytes.length)).toBe(true);
  return request;
}

describe('a table that is far too small', () => {
  it('gives the latest reply stored for a key or none, lap after lap', () => {
    const random = seededRandom(5);
    const table = new AnswerTable(new Versions(), 1 << 14);
    const compiler = new ImageCompiler();
    const output = Buffer.alloc(0xffff);
    const latest = new Map();
    let hits = 0;
    for (let step = 0; step < 6000; step++) {
      const [scope, name] = [1 + random.below(2), `h${random.below(60)}.example.`];
      const request = requestFor(name);
      const slot = table.find(scope, request, 0);
      if (slot !== NOT_FOUND) {
        const size = new Renderer(random).render(
          table.memory,
          table.imageAt(slot),
          request,
          true,
          0,
          0,
          output,
          0,
        );
        const { answer, companions } = latest.get(`${scope} ${name}`);
        expect(dataOf(decodeMessage(output, 0, size).answer)).toEqual(dataOf(answer));
        expect(table.companionsAt(slot)).toBe(companions);
        hits++;
      }
      if (slot !== NOT_FOUND && random.below(4) > 0) continue;
      const entry = {
        answer: addresses(name, random.below(random.below(40) + 1)),
        companions: { observers: [], shared: random.below(8) > 0 },
      };
      compiler.compile(queryOf(request), makeReply('test', { answer: entry.answer }), new Dependencies());
      table.store(scope, request, compiler.memory, entry.companions);
      latest.set(`${scope} ${name}`, entry);
      expect(table.find(scope, request, 0)).not.toBe(NOT_FOUND);
    }
    expect(hits).toBeGreaterThan(1000);
    expect(hits).toBeLessThan(5000);
  });
});

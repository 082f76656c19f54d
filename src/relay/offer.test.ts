import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchDirectory } from '../../test/lab/resources.ts';
import { createAuthority } from '../../test/support/certificates.ts';
import { planOf } from '../../test/support/test-server.ts';
import { decodeFrame, FrameSplitter } from '../base/json-frames.ts';
import { parseCorefile } from '../corefile/parse.ts';
import { effectiveCorefile } from '../node/effective-corefile.ts';
import { STAND_INS } from '../node/template.ts';
import { Directives } from '../server/directives.ts';
import { makePlan } from '../server/plan.ts';
import { makeOffer } from './make-offer.ts';
import { formatOffer, MAX_OFFER_CHARACTERS, parseOffer } from './offer.ts';
import { OfferReceiver, OfferSender } from './offer-feed.ts';

const KUBECONFIG = (server: string) =>
  JSON.stringify({
    'current-context': 'a',
    contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
    clusters: [{ name: 'a', cluster: { server } }],
    users: [{ name: 'a', user: { token: 'secret-token' } }],
  });

async function offerOf(corefile: string, files = {}) {
  const plan = await planOf(corefile, { files });
  expect(plan.errors).toEqual([]);
  return parseOffer(formatOffer(makeOffer(plan)));
}

const namesIn = ({ blocks }) =>
  blocks.map(({ zones, directives, withheld }) =>
    [zones.join(), ...directives.map(({ name }) => name), ...withheld.map(({ name }) => `-${name}`)].join(
      ' ',
    ),
  );

describe('what a relay offers', () => {
  it('holds no key, credential or listener', async () => {
    const { certFile, keyFile } = createAuthority().issue(['dns.example']);
    const offer = await offerOf(
      `. {
        bind 10.0.0.1
        health
        prometheus :9153
        pprof
        log
        kubernetes cluster.local {
          kubeconfig secret-config
          ttl 9
        }
        forward corp tls://192.0.2.1 {
          tls ${certFile} ${keyFile}
        }
        forward . 192.0.2.2
        transfer {
          to 192.0.2.3
        }
      }
      tls://. {
        tls ${certFile} ${keyFile}
        whoami
      }`,
      { 'secret-config': KUBECONFIG('https://10.0.0.1') },
    );
    expect(namesIn(offer)).toEqual(['. log kubernetes forward -forward -transfer']);
    expect(JSON.stringify(offer)).not.toMatch(/secret|kubeconfig|\.pem|\.key|KEY|9153|10\.0\.0\.1/);
    expect(offer.judgesClient).toBe(false);
  });

  it('holds the data files that are served, with what they include, and withholds what does not fit', async () => {
    const offer = await offerOf(
      'a.test {\nfile zone\n}\nb.test {\nhosts large\nwhoami\n}\nc.test {\nauto {\ndirectory zones\n}\n}',
      {
        zone: '@ 60 SOA ns root 1 2 3 4 5\n$INCLUDE more\n',
        more: 'www 60 A 192.0.2.1\n',
        large: `192.0.2.1 x.b.test\n#${'x'.repeat(MAX_OFFER_CHARACTERS)}`,
        'zones/db.c.test': '@ 60 SOA ns root 1 2 3 4 5\n',
        'zones/notes': 'not a zone',
      },
    );
    expect(namesIn(offer)).toEqual(['a.test. file', 'b.test. whoami -hosts', 'c.test. auto']);
    expect(Object.keys(offer.files).map((path) => path.split('/').at(-1))).toEqual([
      'zone',
      'more',
      'db.c.test',
    ]);
  });

  it.each([
    ['a view of the server', '. {\nview a {\nexpr server_port() != port()\n}\nwhoami\n}', ['. view -root']],
    ['two options on a line', '. {\nkubernetes a {\nttl 5 kubeconfig one\n}\n}', ['. -root']],
    [
      'a second cluster',
      'a {\nkubernetes\n}\nb {\nkubernetes {\nkubeconfig one\n}\n}',
      ['a. kubernetes', 'b. -root'],
    ],
    [
      'a file that it cannot load',
      '. {\nauto {\ndirectory . (one) {1}\n}\nhosts absent\n}',
      ['. hosts -auto'],
    ],
    ['names from objects', '. {\nk8s_gateway a\nmulticluster b\n}', ['. k8s_gateway multicluster']],
    ['those of another cluster', '. {\nk8s_gateway a {\nkubeconfig one\n}\nlog\n}', ['. log -k8s_gateway']],
    ['a remote reader of dnstap', '. {\ndnstap tcp://192.0.2.1:6000\n}', ['. dnstap']],
    [
      'a local one',
      'a {\ndnstap /tap\n}\nb {\ndnstap listen tcp://192.0.2.1:6000\n}',
      ['a. -root', 'b. -root'],
    ],
    ['an alternate', '. {\nalternate original REFUSED . 192.0.2.1\n}', ['. alternate']],
    ['one over TLS', '. {\nalternate REFUSED . tls://192.0.2.1\n}', ['. -alternate']],
    ['a private port', '.:5353 {\nwhoami\n}\n. {\nforward . 192.0.2.1\n}', ['. forward']],
    ['only high ports', '.:5353 {\nwhoami\n}\n.:8053 {\nkubernetes a\n}', ['. kubernetes']],
  ])('knows what to do with %s', async (_, corefile, names) => {
    expect(namesIn(await offerOf(corefile, { one: KUBECONFIG('https://10.0.0.1') }))).toEqual(names);
  });

  it('is nothing if pods might ask either of two listeners', async () => {
    expect(await offerOf('.:5353 {\nwhoami\n}\n.:8053 {\nlog\n}')).toEqual({
      absent: expect.stringContaining('which'),
    });
  });
});

it('a node opens no file, socket or program for a relay that asks it to', async () => {
  const directory = scratchDirectory({
    hosts: '192.0.2.1 local.example',
    zone: '@ 60 SOA ns root 1 2 3 4 5',
    config: 'not even YAML: [',
  });
  const at = (name: string) => join(directory, name);
  const parse = (text: string) => parseCorefile(text, 'Corefile', { defaultPort: 53, environment: {} });
  const { blocks } = parse(`a {
      root ${directory}
      bind 127.0.0.1
      health :1
      tls ${at('config')} ${at('config')}
      hosts ${at('hosts')}
      file ${at('zone')}
      auto {
        directory ${directory} (.*) {1}
      }
      kubernetes {
        kubeconfig ${at('config')}
        transfer to *
      }
      forward . ${at('hosts')}
    }
    b {\n kubernetes {\n zonal kubeconfig ${at('config')}\n }\n }
    c {\n kubernetes {\n manifests ${directory}\n }\n }
    d {\n proxy . ${at('hosts')}\n }`);
  const offered = blocks.map((block) => ({
    ...block,
    zones: block.keys.map(({ zone }) => zone),
    root: directory,
    withheld: [],
  }));
  const received = { offer: { blocks: offered, files: {}, judgesClient: false }, digest: 'a' };
  const corefile = effectiveCorefile(parse('. {\nforward . 192.0.2.1\n}'), received, {
    ...STAND_INS,
    hasRelay: true,
  });
  const plan = await makePlan(corefile, new Directives(), directory, {
    longest: Infinity,
    onChange: () => {},
  });
  const remote = plan.blocks.filter(({ source }) => source.remote);
  expect(plan.errors).toEqual([]);
  expect(remote.map(({ plugins }) => plugins.map(({ name }) => name).join())).toEqual([
    'hosts,kubernetes,file,auto',
    '',
    '',
    '',
  ]);
  const texts = remote.flatMap(({ files }) =>
    [...files.values()].flatMap(({ served }) => [...served.values()].flatMap((each) => [...each])),
  );
  expect(texts).toEqual([]);
  expect(plan.listeners).toHaveLength(1);
});

describe('an offer in a feed', () => {
  function connect(sender: OfferSender, receiver: OfferReceiver) {
    const notices = sender.noticesFor(receiver.digest);
    const splitter = new FrameSplitter();
    receiver.reconnect();
    return (limit = Infinity) => {
      let count = 0;
      for (let frame = notices(); frame; frame = ++count < limit && notices())
        for (const body of splitter.bodiesIn(frame))
          for (const message of decodeFrame(body)) receiver.take(message);
      return count;
    };
  }
  const large = (text: string) => ({
    blocks: [],
    files: { '/a': text.repeat(100_000) },
    judgesClient: false,
  });

  it('arrives whole, through a cut and a change in its midst, and only once', () => {
    const offers = [];
    const [sender, receiver] = [new OfferSender(), new OfferReceiver((offer) => offers.push(offer))];
    sender.publish(large('😀'));
    connect(sender, receiver)(2);
    const pass = connect(sender, receiver);
    pass(1);
    sender.publish(large('b'));
    pass();
    expect(connect(sender, receiver)()).toBe(1);
    expect(sender.publish(large('b'))).toBe(false);
    expect(offers).toEqual([large('😀'), large('b')]);
  });

  it.each([
    ['is older', ['begin', 'services', '1', null], 'hands over no Corefile'],
    ['is newer', ['offer', 'corefile', 'x', '{"version":2,"blocks":7}', true], 'does not know'],
  ])('is absent if the relay %s', (_, message, reason) => {
    const offers = [];
    new OfferReceiver((offer) => offers.push(offer)).take(message);
    expect(offers).toEqual([{ absent: expect.stringContaining(reason) }]);
  });

  it('is refused past its limit', () => {
    const piece = ['offer', 'corefile', 'x', ' '.repeat(MAX_OFFER_CHARACTERS / 2 + 1), false];
    const receiver = new OfferReceiver(() => {});
    receiver.take(piece);
    expect(() => receiver.take(piece)).toThrow(`more than ${MAX_OFFER_CHARACTERS}`);
  });
});

it('a node leaves to the central servers what passes a "file" whose "forward" stayed behind', async () => {
  const template = parseCorefile('. {\nforward . 192.0.2.1\n}', 'template', {
    defaultPort: 53,
    environment: {},
  });
  async function isLeft(...lines: string[]) {
    const offer = await offerOf(`. {\n${lines.join('\n')}\nforward corp.test 127.0.0.1:5353\n}`, {
      zone: '@ 60 SOA ns root 1 2 3 4 5\n',
    });
    const { gaps } = effectiveCorefile(template, { offer, digest: 'a' }, { ...STAND_INS, hasRelay: true });
    return [...gaps.values()].flat().some((gap) => gap.takes({ name: 'other.test.', type: 1 }));
  }
  expect(await isLeft('file zone a.test')).toBe(true);
  expect(await isLeft('file zone a.test', 'forward b.test 192.0.2.2')).toBe(false);
  expect(await isLeft('whoami')).toBe(false);
});

import { formatHostPort, type HostPort } from '../../base/address.ts';
import { sleep } from '../../base/clock.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';
import type { LowerName } from '../../wire/name.ts';
import { formatData } from '../../wire/presentation/format.ts';
import { isReply } from '../common/stub-resolver.ts';
import { counted, someOf } from '../common/words.ts';
import type { Examination } from './examination.ts';
import type { ExpectedAnswer, Truth } from './truth.ts';

/** Longer than a watch takes, and than truename keeps an endpoint that has vanished. */
const SETTLING_TIME = 2500;

interface ReplicaAnswer {
  readonly server: string;
  /** Sorted. */
  readonly addresses: readonly string[];
  /** An rcode, or why there was no reply. */
  readonly outcome: string;
  readonly isFailure: boolean;
}

interface CheckedName {
  readonly name: LowerName;
  /** It is about another name if the Corefile rewrites this one. */
  readonly fact: ExpectedAnswer | undefined;
}

const wordsFor = ({ addresses, outcome }: ReplicaAnswer): string =>
  someOf(addresses) || (outcome === 'NOERROR' ? 'no address' : outcome);

const isSame = (left: readonly string[], right: readonly string[]): boolean => left.join() === right.join();

function agree(answers: readonly ReplicaAnswer[], fact: ExpectedAnswer | undefined): boolean {
  const expected = fact?.addresses ?? answers[0]?.addresses ?? [];
  return answers.every(({ addresses, isFailure }) => !isFailure && isSame(addresses, expected));
}

async function askAll(
  { name, fact }: CheckedName,
  servers: readonly HostPort[],
  { asker }: Examination,
): Promise<ReplicaAnswer[]> {
  const type = fact?.type ?? RecordType.A;
  return Promise.all(
    servers.map(async (peer) => {
      const server = formatHostPort(peer);
      const heard = await asker.ask(peer, { name, type });
      if (!isReply(heard)) return { server, addresses: [], outcome: heard.silence, isFailure: true };
      const addresses = heard.answer.flatMap((record) => (record.type === type ? formatData(record) : []));
      const isFailure = heard.rcode !== Rcode.NOERROR && heard.rcode !== Rcode.NXDOMAIN;
      return {
        server,
        addresses: [...new Set(addresses)].sort(),
        outcome: rcodeNames.format(heard.rcode),
        isFailure,
      };
    }),
  );
}

/**
 * Holds the replicas' answers against the API server's objects, or else against each other. What is wrong
 * is asked again after a pause, and counts only if the API server said the same before and after.
 */
export async function checkAnswers(
  names: readonly LowerName[],
  servers: readonly HostPort[],
  truth: Truth | undefined,
  examination: Examination,
): Promise<void> {
  const { notes, runtime } = examination;
  const probes = new Map<LowerName, CheckedName>();
  for (const fact of (await truth?.sample()) ?? []) probes.set(fact.name, { name: fact.name, fact });
  for (const name of names) if (!probes.has(name)) probes.set(name, { name, fact: await truth?.of(name) });

  const suspects: [CheckedName, ReplicaAnswer[]][] = [];
  for (let probe of probes.values()) {
    const answers = await askAll(probe, servers, examination);
    if (truth && probe.fact && !agree(answers, probe.fact)) {
      probe = await underCorefile(probe, truth, examination);
      probes.set(probe.name, probe);
    }
    if (!agree(answers, probe.fact)) suspects.push([probe, answers]);
  }
  if (suspects.length > 0) await sleep(runtime.clock, SETTLING_TIME);
  let wrong = 0;
  for (const [probe, earlier] of suspects) {
    const answers = await askAll(probe, servers, examination);
    const { name, fact } = probe;
    if (fact && !isSame(fact.addresses, (await truth?.of(fact.name))?.addresses ?? [])) continue;
    if (!agree(answers, fact)) {
      wrong++;
      report(probe, answers, examination);
    } else if (fact?.isHeadless) {
      // A flap is over by the second try, and the pod was ready throughout.
      for (const { server } of earlier.filter(({ outcome }) => outcome === 'NXDOMAIN')) {
        if (fact.addresses.length > 0)
          notes.clue('denial', 'seen', `${server} denied ${name} for a moment, while it was ready`);
      }
    }
  }
  for (const service of truth?.restless ?? []) {
    const text = `the headless Service ${service} has no port and several slices, between which Kubernetes before 1.36 keeps moving its pods`;
    notes.clue('denial', 'note', `${text}; any port in the Service stops that`);
  }
  if (wrong > 0) return;
  const who = counted(servers.length, 'server');
  const known = [...probes.values()].filter(({ fact }) => fact).length;
  if (known > 0) notes.ok('replicas', `${who} and the API server agree on ${counted(known, 'name')}`);
  if (servers.length > 1 && known < probes.size) {
    notes.ok(
      'replicas',
      `${who} agree on ${counted(probes.size - known, known > 0 ? 'other name' : 'name')}`,
    );
  }
}

/** A name that the Corefile rewrites is held against its target, and one that it answers otherwise against nothing. */
async function underCorefile(
  probe: CheckedName,
  truth: Truth,
  { configuration, domain, notes, runtime }: Examination,
): Promise<CheckedName> {
  if (!configuration?.isWhole) return probe;
  const { name } = probe;
  const { nameInCluster } = await import('./rehearsal.ts');
  const target = await nameInCluster(name, configuration, domain, runtime);
  if (target === name) return probe;
  const fact = target && (await truth.of(target));
  if (!fact)
    notes.skip(
      'replicas',
      `the Corefile gives ${name} an answer of its own, which the API server cannot confirm`,
    );
  return { name, fact };
}

function report(
  { name, fact }: CheckedName,
  answers: readonly ReplicaAnswer[],
  { notes, domain, configuration }: Examination,
): void {
  const odd = fact ? answers.filter((answer) => !agree([answer], fact)) : answers;
  const truth = fact ? [`the API server has ${someOf(fact.addresses) || 'no such name'}`] : [];
  const text = `${name}: ${[...truth, ...odd.map((answer) => `${answer.server} gives ${wordsFor(answer)}`)].join('; ')}`;
  const given = odd.filter(({ isFailure }) => !isFailure);
  const isClusterName = name.endsWith(`.svc.${domain}`);
  if (given.length < odd.length) {
    notes.problem(
      'replicas',
      text,
      "see that server's log; it may not have read the cluster, or be overloaded",
    );
    return;
  }
  if (!isClusterName) {
    notes.warn(
      'replicas',
      text,
      'nothing, if this name has changing addresses; else compare their upstreams',
    );
    return;
  }
  const isAlike = agree(answers, undefined);
  if (!configuration && isAlike && fact?.addresses.length === 0 && !fact.isHeadless) {
    notes.warn('replicas', text, 'give --conf, since a "rewrite" or "hosts" may answer this name on purpose');
    return;
  }
  const hint = configuration ? '' : '; give --conf in case the Corefile hides or rewrites this name';
  notes.problem(
    'replicas',
    text,
    `restart a replica that stays wrong for longer than its "cache" allows${hint}`,
  );
  const isPodName = name.slice(0, -domain.length).split('.').length > 4;
  const isDenied = given.some(({ outcome }) => outcome === 'NXDOMAIN');
  if (isDenied && (fact?.isHeadless ?? isPodName)) notes.clue('denial', 'seen', text);
  else if (!fact?.isHeadless) notes.clue('stale', 'seen', text);
}

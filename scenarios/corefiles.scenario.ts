import { readdirSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { messageOf } from '../src/base/errors.ts';
import { isReply, type StubResult } from '../src/tools/common/stub-resolver.ts';
import { type Difference, describeDifference, differencesOf } from '../test/differential/weighing.ts';
import type { Command } from '../test/lab/child.ts';
import type { Cluster } from '../test/lab/cluster.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { NODE_ADDRESS, type PodNetwork } from '../test/lab/dns-pod.ts';
import { CURRENT_COREDNS, TRUENAME } from '../test/lab/dns-server.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { scoped } from '../test/lab/resources.ts';
import { inParallel, waitFor } from '../test/lab/waiting.ts';
import { ask } from '../test/support/dns-client.ts';
import { writeOlderForm } from './corefiles/older-form.ts';
import { type Probe, probesFor } from './corefiles/questions.ts';
import { surveyCorefile } from './corefiles/survey.ts';
import { buildWorld, fillCluster } from './corefiles/world.ts';
import type { Scenario } from './scenario.ts';

const DIFFERENCES_SHOWN = 8;
/** No question is asked twice, but the targets of aliases may have been cached for some seconds. */
const AGE = 3;

/** Starts a server on the file and asks it everything. Gives its output instead if it does not start. */
function interview(
  command: Command,
  path: string,
  world: PodNetwork,
  probes: readonly Probe[],
  corefile = path,
): Promise<StubResult[] | string> {
  const put = ({ server, name, type, options }: Probe, timeout: number): ReturnType<typeof ask> =>
    world.node.inside(() => ask(server, name, type, { ...options, from: NODE_ADDRESS, timeout }));

  return scoped(async () => {
    const server = world.namespace.spawn([...command, '-conf', corefile], { cwd: dirname(path) });
    for (const { server: address } of probes.filter(({ options }) => options.class)) {
      const knock = { server: address, name: 'knock.invalid', type: 'A', options: { tcp: true } };
      await waitFor(
        `a reply on ${basename(path)}`,
        async () => !server.isRunning || (await put(knock, 10_000)),
      );
    }
    if (!server.isRunning) return server.exited.then(() => server.output);
    return inParallel(probes, 8, (probe) =>
      put(probe, 10_000).catch((error) => ({ silence: messageOf(error) })),
    );
  });
}

interface Finding {
  /** Why the file does not behave as its name says it should. */
  readonly fault?: string;
  /** How many replies were compared with CoreDNS's. */
  readonly compared?: number;
  readonly differences?: readonly Difference[];
}

async function examine(cluster: Cluster, path: string): Promise<Finding> {
  const survey = surveyCorefile(path);
  const world = await buildWorld(cluster, survey);
  const probes = probesFor(survey);
  const check = await world.namespace.spawn([...TRUENAME, 'check', '-conf', path], { cwd: dirname(path) })
    .exited;
  const verdict = check.stdout + check.stderr;
  const ours = await interview(TRUENAME, path, world, probes);

  if (basename(path).startsWith('unsupported-')) {
    const isClear = (text: string): boolean =>
      [...survey.directives].some((name) => new RegExp(`${basename(path)}:\\d+: ${name}: .+; .+`).test(text));
    const refused = check.status === 1 && isClear(verdict) && typeof ours === 'string' && isClear(ours);
    return refused
      ? {}
      : { fault: `no refusal that names the directive, its line and a remedy:\n${verdict}` };
  }
  if (check.status !== 0) return { fault: `check failed:\n${verdict}` };
  if (typeof ours === 'string') return { fault: `it did not start:\n${ours}` };
  const unanswered = probes.find((_, index) => !isReply(ours[index] as StubResult));
  if (unanswered) return { fault: `no reply to ${JSON.stringify(unanswered)}` };

  let peer = await interview(CURRENT_COREDNS, path, world, probes);
  if (typeof peer === 'string')
    peer = await interview(CURRENT_COREDNS, path, world, probes, writeOlderForm(path));
  if (typeof peer === 'string') return {};
  const differences = probes.flatMap((probe, index) =>
    differencesOf(
      probe,
      peer[index] as StubResult,
      ours[index] as StubResult,
      survey.directives.has('cache') ? AGE : 0,
    ),
  );
  return { compared: probes.length, differences };
}

export default {
  title: 'each *.Corefile in the directory TRUENAME_COREFILES is checked, started, and compared with CoreDNS',
  needs: [...CONTROL_PLANE, ...NAMESPACES, ...CURRENT_COREDNS],
  onlyWhenNamed: true,
  async run(report): Promise<void> {
    const directory = process.env.TRUENAME_COREFILES;
    if (!directory) throw new Error('set TRUENAME_COREFILES to a directory of files named *.Corefile');
    const only = new RegExp(process.env.TRUENAME_COREFILES_MATCHING ?? '');
    const files = readdirSync(directory).filter((file) => file.endsWith('.Corefile') && only.test(file));
    const cluster = await ControlPlane.start();
    await fillCluster(cluster);

    const tally = { faults: 0, comparedFiles: 0, comparedReplies: 0, unlisted: 0 };
    const listed = new Map<string, number>();
    for (const file of files.sort()) {
      const {
        fault,
        compared = 0,
        differences = [],
      } = await scoped(() => examine(cluster, resolve(directory, file)));
      const unlisted = differences.filter(({ reason }) => {
        if (reason) listed.set(reason, (listed.get(reason) ?? 0) + 1);
        return !reason;
      });
      console.log(
        `  ${file}: ${fault ?? `${compared} replies compared, ${unlisted.length} unlisted differences`}`,
      );
      for (const difference of unlisted.slice(0, DIFFERENCES_SHOWN))
        console.log(describeDifference(difference).replace(/^/gm, '    '));
      tally.faults += Number(fault !== undefined);
      tally.comparedFiles += Number(compared > 0);
      tally.comparedReplies += compared;
      tally.unlisted += unlisted.length;
    }

    report.atLeast('Corefiles', files.length, 1);
    report.atMost('not accepted and started, or not refused as `unsupported-*` must be', tally.faults, 0);
    report.note('that CoreDNS runs too, as they are or in an older form', tally.comparedFiles);
    report.note('replies compared', tally.comparedReplies);
    for (const [reason, count] of listed) report.note(`listed: ${reason}`, count);
    report.atMost('unlisted differences', tally.unlisted, 0);
  },
} satisfies Scenario;

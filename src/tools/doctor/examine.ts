import { formatHostPort, type HostPort } from '../../base/address.ts';
import { messageOf } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { type LowerName, toName } from '../../wire/name.ts';
import type { ApiReader } from '../common/api-reader.ts';
import { StubResolver } from '../common/stub-resolver.ts';
import { TextStream } from '../common/text-stream.ts';
import { checkAaaaDenials } from './aaaa-check.ts';
import { checkAnswers } from './answers-check.ts';
import { openApi } from './api-access.ts';
import { checkAccess } from './api-check.ts';
import { checkReplaceableLines } from './claims-check.ts';
import { type CorefileSummary, examineCorefile, withResolvConf } from './configuration.ts';
import { checkDnssec } from './dnssec-check.ts';
import type { Examination } from './examination.ts';
import { type Finding, FindingList } from './findings.ts';
import { checkLog } from './log-check.ts';
import { checkMetrics } from './metrics-check.ts';
import { compareWithCentral } from './node-check.ts';
import { checkPods } from './pods-check.ts';
import { isUrl, type Readings, readMetrics } from './readings.ts';
import { type DoctorRequest, MAX_NAMES, MAX_SERVERS, PROGRAMS, type Program } from './request.ts';
import { checkResolvConf } from './resolv-conf-check.ts';
import { examineRunningServer, type LocalServer } from './running-server.ts';
import { checkServers } from './server-check.ts';
import { replicasOf, Truth } from './truth.ts';
import { checkUpstreams } from './upstream-check.ts';
import { sortUpstreams } from './upstreams.ts';
import { judgeIncidents, type Verdict } from './verdicts.ts';

export interface Diagnosis {
  /** What the incidents were judged for. */
  readonly program: Program | 'unknown';
  readonly findings: readonly Finding[];
  readonly incidents: readonly Verdict[];
  readonly sent: { readonly dnsQueries: number; readonly apiRequests: number };
}

/** Runs every check that the request allows: first those that only read, then those that ask. */
export async function examine(request: DoctorRequest, runtime: Runtime): Promise<Diagnosis> {
  const notes = new FindingList();
  const running = request.running && (await examineRunningServer(request.running, notes));
  const configuration = await readConfiguration(request, running, notes);
  const domain = request.domain ?? configuration?.cluster?.options?.primaryZone ?? toName('cluster.local');
  if (configuration) checkAaaaDenials(configuration, notes);
  const files = (configuration?.forwards ?? []).flatMap(({ sources }) =>
    sources.flatMap((source) => (source.kind === 'file' ? source.path : [])),
  );
  for (const file of new Set([...files, ...(request.resolvConf ? [request.resolvConf] : [])])) {
    checkResolvConf(file, domain, notes);
  }

  const readings = [
    ...(running ? [running.readings] : []),
    ...(await readAllMetrics(request, notes, runtime)),
  ];
  for (const each of readings) checkMetrics(each, notes);
  if (readings.length === 0)
    notes.skip('data', 'no metrics were read', "give --metrics, or run this in the server's pod");
  const programs = new Set([request.program, ...readings.map(({ program }) => program)]);
  const names = [...request.names];
  for (const path of request.logs) {
    const summary = await checkLog(await TextStream.open(path), domain, notes);
    for (const program of summary.programs) programs.add(program);
    names.push(...summary.recentNames);
  }

  const asker = new StubResolver(runtime, request.timeout);
  const servers = [...(running?.address ? [running.address] : []), ...request.servers];
  const examination: Examination = { runtime, asker, notes, configuration, servers, readings, domain };
  let apiRequests = 0;
  if (request.offline) {
    if (configuration) sortUpstreams(configuration, servers, notes);
    if (configuration) await checkReplaceableLines(configuration, domain, undefined, notes);
    for (const area of ['upstreams', 'api', 'replicas'] as const)
      notes.skip(area, 'nothing was asked', 'leave out --offline');
  } else {
    const access = await openApi(
      request,
      { configuration, usesRelay: running?.usesRelay ?? false },
      notes,
      runtime,
    );
    const api =
      access && (await checkAccess(access.api, access.account, examination)) ? access.api : undefined;
    if (configuration) await checkReplaceableLines(configuration, domain, api, notes);
    await ask({ ...request, names: [...new Set(names)].slice(0, MAX_NAMES) }, api, examination);
    if (request.running && running?.node && running.address) {
      const node = { status: running.node, admin: request.running, address: running.address };
      await compareWithCentral(node, request.names, examination);
    }
    apiRequests = access?.api.requests ?? 0;
    access?.api.close();
  }

  const program = PROGRAMS.find((each) => programs.has(each));
  const incidents = judgeIncidents({ program, configuration, readings, domain }, notes.clues);
  const sent = { dnsQueries: asker.sent, apiRequests };
  return { program: program ?? 'unknown', findings: notes.findings, incidents, sent };
}

async function readConfiguration(
  { corefile, resolvConf }: DoctorRequest,
  running: LocalServer | undefined,
  notes: FindingList,
): Promise<CorefileSummary | undefined> {
  const parsed = corefile?.parsed ?? running?.corefile;
  if (!parsed) {
    for (const area of ['corefile', 'upstreams'] as const)
      notes.skip(area, 'no Corefile was given', 'name it with --conf');
    return undefined;
  }
  const origin = {
    name: corefile?.name ?? running?.corefileName ?? '',
    directory: running?.directory ?? process.cwd(),
  };
  return examineCorefile(resolvConf ? withResolvConf(parsed, resolvConf) : parsed, origin, notes);
}

async function readAllMetrics(
  { metrics }: DoctorRequest,
  notes: FindingList,
  runtime: Runtime,
): Promise<Readings[]> {
  const readings: Readings[] = [];
  for (const place of metrics) {
    try {
      readings.push(await readMetrics(place, runtime));
    } catch (error) {
      const remedy = isUrl(place)
        ? 'check that the server runs, and the address of its "prometheus"'
        : "save the server's /metrics page";
      notes.problem('server', `no metrics from ${place}: ${messageOf(error)}`, remedy);
    }
  }
  return readings;
}

async function findServers(
  { replicasOf: service }: DoctorRequest,
  api: ApiReader | undefined,
  { servers, notes }: Examination,
): Promise<HostPort[]> {
  const found = [...servers];
  if (service) {
    try {
      if (!api) throw new Error('the API server is not to be had');
      const replicas = await replicasOf(api, service);
      if (replicas.length === 0) throw new Error('it has no ready endpoint with a UDP port');
      found.push(...replicas);
    } catch (error) {
      const text = `cannot find the replicas of ${service.namespace}/${service.name}: ${messageOf(error)}`;
      notes.problem('replicas', text, 'check the name and its pods, or name each replica with --server');
    }
  }
  const distinct = [...new Map(found.map((server) => [formatHostPort(server), server])).values()];
  if (distinct.length > MAX_SERVERS)
    notes.skip('replicas', `only ${MAX_SERVERS} of ${distinct.length} replicas are asked`);
  return distinct.slice(0, MAX_SERVERS);
}

async function ask(request: DoctorRequest, api: ApiReader | undefined, begun: Examination): Promise<void> {
  const examination = { ...begun, servers: await findServers(request, api, begun) };
  const { configuration, servers, notes } = examination;
  if (api) await checkPods(api, notes);
  const upstreams = configuration && sortUpstreams(configuration, servers, notes);
  const upstreamsAnswer =
    !upstreams || ((await checkUpstreams(upstreams.outside, examination)) && !upstreams.loops);
  if (servers.length === 0)
    return notes.skip('replicas', 'no server was named', 'name each with --server, or give --replicas-of');
  const { answering, servingCluster } = await checkServers(examination);
  if (servingCluster.length > 0) await checkClusterNames(request.names, servingCluster, api, examination);
  // A query that enters a loop multiplies.
  if (!upstreamsAnswer) return notes.clue('dnssec', 'note', 'not tested, since an upstream fails');
  for (const server of answering) await checkDnssec(server, request.signedName, examination);
}

async function checkClusterNames(
  names: readonly LowerName[],
  servers: readonly HostPort[],
  api: ApiReader | undefined,
  examination: Examination,
): Promise<void> {
  const { notes, domain, configuration } = examination;
  try {
    if (api) {
      const truth = await Truth.open(api, domain, configuration?.cluster?.options);
      await checkAnswers(names, servers, truth, examination);
      if (servers.length === 1) notes.skip('replicas', 'only one replica was asked', MORE_REPLICAS);
      return;
    }
  } catch (error) {
    notes.skip(
      'replicas',
      `the API server's objects could not be read: ${messageOf(error)}`,
      'see under "API server"',
    );
  }
  if (servers.length === 1)
    return notes.skip(
      'replicas',
      'one server has nothing to be held against',
      `${MORE_REPLICAS}, or --kubeconfig`,
    );
  await checkAnswers([toName(`kubernetes.default.svc.${domain}`), ...names], servers, undefined, examination);
}

const MORE_REPLICAS = 'give --replicas-of kube-system/kube-dns, or --server for each';

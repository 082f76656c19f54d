import { expect, it } from 'vitest';
import { draw } from '../generators/choices.ts';
import { corefileText } from '../generators/corefiles.ts';
import { prepareCluster } from '../generators/objects.ts';
import { queries } from '../generators/queries.ts';
import { filesOf, setups } from '../generators/setups.ts';
import { upstreamNames, upstreamScript } from '../generators/upstreams.ts';
import { chartNodeTemplate } from '../lab/chart.ts';
import { ControlPlane } from '../lab/control-plane.ts';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { Fleet, RESOLVER_ADDRESS } from '../lab/fleet.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { NODE_CACHE_TEMPLATE } from '../lab/stock-manifests.ts';
import { describeWith } from '../lab/suite.ts';
import { gistOf } from '../support/fed-cluster.ts';
import { differenceIn, isSentByStock } from './same-replies.ts';

const SEED = Number(process.env.TRUENAME_SEED ?? 1);
const ROUNDS = Number(process.env.TRUENAME_ROUNDS ?? 8);
const QUERIES = 120;
/** Without an address of its own, a client is on the node's host network. */
const AS_POD = { from: '127.0.0.2' };

describeWith(
  [...CONTROL_PLANE, 'namespaces', 'ip', 'helm'],
  'for generated Corefiles, objects and queries',
  () => {
    it('a node gives the replies of the central server', { timeout: 120_000 + ROUNDS * 30_000 }, async () => {
      const cluster = await ControlPlane.start();
      const holdOnly = await prepareCluster(cluster.api);
      const fleet = await Fleet.create(cluster);
      await startUpstreamIn(fleet.hub, RESOLVER_ADDRESS, upstreamScript(draw(upstreamNames, SEED), 1), 5301);
      await startUpstreamIn(fleet.hub, RESOLVER_ADDRESS, upstreamScript([], 1));
      // The second is on the central servers' loopback, so a node must leave its names to them.
      await startUpstreamIn(fleet.hub, '127.0.0.1', upstreamScript(draw(upstreamNames, SEED), 2), 5302);
      Object.assign(fleet.environment, {
        UPSTREAM_1: `${RESOLVER_ADDRESS}:5301`,
        UPSTREAM_2: '127.0.0.1:5302',
      });

      const marker = (round) =>
        `round.cluster.local {\nbind {$BIND}\nhosts /dev/null {\n10.0.${round >> 8}.${round & 255} round.cluster.local\n}\n}\n`;
      fleet.write({ Corefile: marker(0) });
      const [central, relay] = await Promise.all([fleet.startCentral(), fleet.startRelay()]);
      const chart = await fleet.startNode(await chartNodeTemplate());
      const stock = await fleet.startNode(NODE_CACHE_TEMPLATE);

      let asked = 0;
      for (let round = 1; round <= ROUNDS; round++) {
        const seed = SEED * 1000 + round;
        const setup = draw(setups, seed);
        // An entry of an earlier round would be in one cache and not in another.
        const text = corefileText(setup.blocks, ['bind {$BIND}', `root ${fleet.directory}/${round}`]);
        const files = Object.entries(filesOf(setup)).map(([path, content]) => [`${round}/${path}`, content]);
        await holdOnly(setup.objects);
        fleet.write({ ...Object.fromEntries(files), Corefile: marker(round) + text });
        for (const { process } of [central, relay]) process.signal('SIGUSR1');
        for (const server of [central, chart, stock]) {
          await expect
            .poll(async () => gistOf(await server.ask('round.cluster.local', 'A', AS_POD)), {
              message: `${text}\n${server.process.output.slice(-600)}`,
            })
            .toBe(`10.0.${round >> 8}.${round & 255}`);
        }

        const drawn = draw(queries(QUERIES), seed).map((query) => ({
          ...query,
          options: { ...AS_POD, ...query.options },
        }));
        let open = [
          ...drawn.map((query) => [query, chart]),
          ...drawn.filter(isSentByStock).map((query) => [query, stock]),
        ];
        asked += open.length;
        // The last change of the objects, or an endpoint's grace, may reach one server later than another.
        async function stillDiffering() {
          const differences = [];
          for (let at = 0; at < open.length; at += 20)
            differences.push(
              ...(await Promise.all(
                open.slice(at, at + 20).map(([query, node]) => differenceIn(query, central, node)),
              )),
            );
          open = open.filter((_, index) => differences[index]);
          return differences.filter(Boolean).join('\n');
        }
        await expect
          .poll(stillDiffering, { message: `seed ${seed}\n${text}`, timeout: 20_000, interval: 200 })
          .toBe('');
      }
      const left =
        (await chart.metric('truename_node_central_queries_total')) +
        (await stock.metric('truename_node_central_queries_total'));
      console.log(`${asked} queries, of which ${left} left the node`);
      expect(left).toBeLessThan(asked / 2);
    });
  },
);

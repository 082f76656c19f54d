import { uint16At } from '../../src/base/bytes.ts';
import { FORWARD_LINE, type UpstreamStatus } from '../../src/upstream/status.ts';
import { OptionCode } from '../../src/wire/constants.ts';
import type { Message } from '../../src/wire/message.ts';
import { waitFor } from '../lab/waiting.ts';
import { ManualClock } from './manual-clock.ts';
import { CLUSTER_FILES } from './small-cluster.ts';
import { startServer, type TestServer, type TestServerOptions } from './test-server.ts';

export type ForwardingServer = TestServer & { readonly clock: ManualClock };

export function forwardCorefile(
  upstreams: readonly { address: string }[],
  options = '',
  others = '',
): string {
  return `. {\n${others}\nforward . ${upstreams.map(({ address }) => address).join(' ')} {\n${options}\n}\n}`;
}

/** A server with one `forward`, on a clock that stands still: nothing is hedged or times out by accident. */
export async function startForwarding(
  upstreams: readonly { address: string }[],
  options = '',
  setting: TestServerOptions & { readonly others?: string } = {},
): Promise<ForwardingServer> {
  const clock = new ManualClock();
  const server = await startServer(forwardCorefile(upstreams, options, setting.others), {
    ...setting,
    clock,
  });
  return { ...server, clock };
}

/** The code and text of a reply's Extended DNS Error. */
export function extendedErrorOf(reply: Message): [number, string] | undefined {
  const option = reply.edns?.options.find(({ code }) => code === OptionCode.EXTENDED_ERROR);
  return option && [uint16At(option.data, 0), option.data.slice(2)];
}

/** Moves the clock in steps, with time for packets between them, until `done` holds. */
export async function advanceUntil(clock: ManualClock, step: number, done: () => unknown): Promise<void> {
  await waitFor('the clock to bring it about', async () => (await done()) || clock.advance(step), {
    interval: 5,
    timeout: 30_000,
  });
}

/** The same, until `work` is done. */
export async function settled<T>(clock: ManualClock, step: number, work: Promise<T>): Promise<T> {
  let done = false;
  const finish = (): boolean => (done = true);
  work.then(finish, finish);
  await advanceUntil(clock, step, () => done);
  return work;
}

export function statusOf({ server }: TestServer): UpstreamStatus[] {
  return server.provided(FORWARD_LINE).flatMap((line) => line.status().upstreams);
}

/** A `cluster.local` with the Service `web.shop` at 10.96.0.10. */
export const WITH_CLUSTER = {
  others: 'kubernetes cluster.local {\nmanifests cluster\n}',
  files: CLUSTER_FILES,
};

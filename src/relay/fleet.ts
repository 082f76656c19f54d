import { randomUUID } from 'node:crypto';
import { type Clock, sleep } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { FindingsSum, type FleetFindings, type Inquiry } from '../chain/findings.ts';
import { addFindings, SPREAD_PER_NODE, type Step, type StepResult } from './inquiries.ts';

/** In milliseconds, beyond the time over which the replies are spread. */
const NODE_PATIENCE = 4000;
const POLL_INTERVAL = 100;
const HISTORY_ROWS = 1000;

export interface FleetRelay {
  readonly name: string;
  perform(step: Step): StepResult | Promise<StepResult>;
}

/** Asks every relay, and through them every node. `expected` are the nodes that run pods. */
export async function askFleet(
  inquiry: Inquiry,
  relays: readonly FleetRelay[],
  expected: ReadonlySet<string>,
  clock: Clock,
): Promise<FleetFindings> {
  const id = randomUUID();
  const failed = new Map<string, string>();
  const asked = new Set<string>();
  const replied = new Map<string, string>();

  async function perform(step: Step['step']): Promise<[FleetRelay, StepResult][]> {
    const results = await Promise.all(
      relays.map(async (relay): Promise<[FleetRelay, StepResult][]> => {
        if (failed.has(relay.name)) return [];
        try {
          const result = await relay.perform({ step, id, inquiry });
          for (const node of result.asked) asked.add(node);
          for (const [node, error] of result.replied) if (replied.get(node) !== '') replied.set(node, error);
          return [[relay, result]];
        } catch (error) {
          failed.set(relay.name, messageOf(error));
          return [];
        }
      }),
    );
    return results.flat();
  }

  await perform('open');
  await perform('ask');
  const spread = SPREAD_PER_NODE * asked.size;
  const deadline = clock.now() + spread + NODE_PATIENCE;
  while ([...asked].some((node) => !replied.has(node)) && clock.now() < deadline) {
    await sleep(clock, POLL_INTERVAL + spread / 20);
    await perform('poll');
  }
  // Only the replies whose rows arrive count, and a relay may fail at the last step.
  replied.clear();
  const sum = new FindingsSum();
  for (const [{ name }, result] of await perform('close')) {
    addFindings(sum, { ...result });
    if (result.error) failed.set(name, result.error);
  }

  const nodes = [...new Set([...expected, ...asked, ...replied.keys()])].sort();
  const missing = [
    ...nodes.map((name) => ({
      name,
      reason:
        replied.get(name) ??
        (asked.has(name) ? 'no reply in time' : 'not connected to a relay that reported'),
    })),
    ...[...failed].map(([name, reason]) => ({ name, reason })),
  ].filter(({ reason }) => reason !== '');
  const findings = inquiry.topic === 'history' ? sum.result(HISTORY_ROWS) : sum.result();
  return { ...findings, reported: nodes.length + relays.length - missing.length, missing };
}

import { waitAtMost } from '../base/clock.ts';
import { FINDINGS, FLEET, inquire, readInquiry } from '../chain/findings.ts';
import type { InputOf, ItemOf } from './protocol.ts';
import type { AdminContext } from './request.ts';

/** Well within the time for which a command bears silence. */
const LONGEST_WAIT = 5000;

export async function* findings(
  { server, runtime }: AdminContext,
  input: InputOf<'findings'>,
): AsyncGenerator<ItemOf<'findings'> | undefined> {
  const inquiry = readInquiry(input);
  if (!input.fleet) {
    yield inquire(server.provided(FINDINGS), inquiry);
    return;
  }
  const [askFleet] = server.provided(FLEET);
  if (!askFleet) throw new Error('only a relay reaches the fleet; run this in the container of one');
  const asking = askFleet(inquiry);
  while (!(await waitAtMost(runtime.clock, LONGEST_WAIT, asking))) yield;
  yield await asking;
}

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_WAITERS, Occupancy, Waiter, WaitingRoom } from './waiting-room.ts';

class Guest extends Waiter {
  constructor(client, present) {
    super();
    Object.assign(this, { client, present });
  }

  evicted() {
    this.present.splice(this.present.indexOf(this), 1);
  }
}

function admit(room, client, present) {
  if (room.makeRoom(client)) return false;
  const guest = new Guest(client, present);
  room.enter(guest, client);
  return present.push(guest) > 0;
}

test('a full room refuses only the heaviest, and evicts only their newest query', () => {
  const step = fc.oneof(
    { arbitrary: fc.constantFrom(...'aaaabbcde'), weight: 3 },
    { arbitrary: fc.nat(), weight: 1 },
  );
  const property = fc.property(fc.array(step, { maxLength: 200, size: 'max' }), (steps) => {
    const room = new WaitingRoom(12, new Occupancy());
    const present = [];
    for (const client of steps) {
      if (typeof client === 'number') {
        for (const guest of present.splice(client % 12, 1)) room.leave(guest);
        continue;
      }
      const before = [...present];
      const held = (who) => before.filter((guest) => guest.client === who);
      const most = Math.max(...[...'abcde'].map((who) => held(who).length));
      expect(admit(room, client, present)).toBe(before.length < 12 || held(client).length < most - 1);
      for (const gone of before.filter((guest) => !present.includes(guest))) {
        expect(held(gone.client).indexOf(gone)).toBe(most - 1);
      }
      expect(room.count).toBe(present.length);
      expect(room.count).toBeLessThanOrEqual(12);
    }
  });
  fc.assert(property, { seed: 4 });
});

test('when the server is full, a flooded zone gives way to another, even for the same client', () => {
  const occupancy = new Occupancy();
  const [flooded, other] = [1, 2].map(() => new WaitingRoom(Number.POSITIVE_INFINITY, occupancy));
  const present = [];
  while (admit(flooded, 'a', present));
  expect(admit(other, 'a', present)).toBe(true);
  expect([flooded.count, other.count, occupancy.waiters]).toEqual([MAX_WAITERS - 1, 1, MAX_WAITERS]);
});

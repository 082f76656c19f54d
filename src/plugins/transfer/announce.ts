import { formatHostPort } from '../../base/address.ts';
import type { ByteString } from '../../base/bytes.ts';
import type { Timer } from '../../base/clock.ts';
import { ZONE_SOURCE } from '../../chain/capabilities.ts';
import type { Host } from '../../chain/plugin.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import type { LowerName } from '../../wire/name.ts';
import { Notifier } from './notifier.ts';
import { peersFor, type TransferRule } from './rules.ts';

/** Each NOTIFY costs a whole transfer, so a zone that never rests is announced no more often than this. */
const CHECK_INTERVAL = 5000;

/** Tells the secondaries of each zone when serving begins, and whenever its SOA has changed. */
export function announceChanges(
  host: Host,
  rules: readonly TransferRule[],
  soaOf: (zone: LowerName) => ResourceRecord | undefined,
): void {
  if (!rules.some(({ peers }) => peers.some(({ notify }) => notify))) return;
  const notifiers = new Map<string, Notifier>();
  let announced = new Map<LowerName, ByteString>();
  let timer: Timer | undefined;

  function announce(soa: ResourceRecord, zone: LowerName): void {
    for (const { notify, source } of peersFor(rules, zone)) {
      if (!notify) continue;
      const key = `${source} ${formatHostPort(notify)}`;
      const notifier = notifiers.get(key) ?? new Notifier(host, notify, source);
      notifiers.set(key, notifier);
      notifier.enqueue(soa);
    }
  }

  function check(): void {
    const served = host.provided(ZONE_SOURCE).flatMap((source) => [...(source.apexes?.() ?? [])]);
    const previous = announced;
    announced = new Map();
    for (const zone of new Set([...rules.flatMap(({ zones }) => zones), ...served])) {
      const soa = soaOf(zone);
      if (!soa) continue;
      announced.set(zone, soa.data);
      if (previous.get(zone) !== soa.data) announce(soa, zone);
    }
  }

  host.onServing(() => {
    check();
    timer = host.clock.every(CHECK_INTERVAL, check);
  });
  host.onStop(() => {
    timer?.cancel();
    for (const notifier of notifiers.values()) notifier.close();
  });
}

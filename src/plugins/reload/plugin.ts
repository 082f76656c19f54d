import type { Timer } from '../../base/clock.ts';
import type { Capability, Configure, Host } from '../../chain/plugin.ts';
import { badValue, expectArgs, firstOne, ignoreOptions, readDuration } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';

interface Schedule {
  readonly interval: number;
  readonly jitter: number;
}

const MIN_INTERVAL = 2000;
const MIN_JITTER = 1000;

/** The Corefile is one, so one block's schedule serves all. */
const SCHEDULE: Capability<Schedule> = { name: 'reload schedule' };

export const configure: Configure = (directives) => {
  const schedule = readSchedule(firstOne(directives));
  return (host) => {
    host.provide(SCHEDULE, schedule);
    host.onServing(() => {
      if (host.provided(SCHEDULE, 'server').at(-1) === schedule) follow(schedule, host);
    });
  };
};

function readSchedule(directive: Directive): Schedule {
  ignoreOptions(directive);
  const [intervalText = '30s', jitterText = '15s'] = expectArgs(
    directive,
    0,
    2,
    'reload [INTERVAL [JITTER]]',
  );
  const interval = readDuration(directive, intervalText);
  const jitter = readDuration(directive, jitterText);
  if (interval < MIN_INTERVAL) throw badValue(directive, intervalText, 'an interval of at least 2s');
  if (jitter > 0 && jitter < MIN_JITTER)
    throw badValue(directive, jitterText, 'a jitter of 0s, or at least 1s');
  return { interval, jitter: Math.min(jitter, interval / 2) };
}

function follow({ interval, jitter }: Schedule, host: Host): void {
  const { clock, random, log, metrics, corefileHash } = host;
  const info = metrics.gauge({
    name: 'coredns_reload_version_info',
    help: 'The hash of the Corefile that is being served.',
    labels: ['hash', 'value'],
  });
  info.clear();
  info.with('sha512', corefileHash).value = 1;
  log.info(`Running configuration SHA512 = ${corefileHash}`);

  let timer: Timer;
  let stopped = false;
  function wait(): void {
    if (stopped) return;
    const delay = interval + jitter * (random.below(1001) / 1000 - 0.5);
    timer = clock.after(delay, () => void host.reloadIfChanged().then(wait));
  }
  wait();
  host.onStop(() => {
    stopped = true;
    timer.cancel();
  });
}

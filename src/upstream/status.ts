import type { Capability } from '../chain/plugin.ts';
import type { LowerName } from '../wire/name.ts';
import type { LoopAdvice } from './loops/advice.ts';

export interface UpstreamStatus {
  /** `host:port`, as in the `to` label of the metrics. */
  readonly address: string;
  readonly tls: boolean;
  /** The resolv.conf that names it, if any. */
  readonly file: string | undefined;
  /** `doubted` has left a query unanswered and is being checked; `down` has failed too many checks. */
  readonly health: 'up' | 'doubted' | 'down';
  /** The zones whose queries it sends back. */
  readonly loopingZones: readonly LowerName[];
  /** Set while there are such zones. */
  readonly loopAdvice: LoopAdvice | undefined;
  /** Since the process started. */
  readonly loopsDetected: number;
  readonly queries: number;
  /** Smoothed, in milliseconds. Undefined until it has replied. */
  readonly roundTrip: number | undefined;
}

export interface ForwardStatus {
  /** The zones that the line forwards in its block. */
  readonly zones: readonly LowerName[];
  /** Client queries that wait at this moment. */
  readonly waiting: number;
  readonly upstreams: readonly UpstreamStatus[];
}

export interface ForwardLine {
  status(): ForwardStatus;
  /** Probes every upstream, and for `insistFor` milliseconds repeats probes that get no reply. */
  probeForLoops(insistFor: number): void;
}

/** One for each `forward` line. Read by `loop` and by the operator's commands. */
export const FORWARD_LINE: Capability<ForwardLine> = { name: 'forward line' };

/** Whether every upstream that a block would ask about the name fails its health checks. Read by `cache`. */
export const IS_CUT_OFF: Capability<(name: LowerName) => boolean> = { name: 'is cut off' };

import type { NativePrograms } from './machine.ts';
import type { Results } from './results.ts';

/** What every measurement of one run is given. */
export interface Settings {
  readonly programs: NativePrograms;
  readonly results: Results;
  readonly rounds: number;
  readonly seconds: number;
}

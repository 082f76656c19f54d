import type { Configure } from '../../chain/plugin.ts';
import {
  badValue,
  expectArgs,
  onlyArg,
  readDuration,
  readInteger,
  readOptions,
} from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';

const MIN_TIMEOUT = 1000;
const MAX_TIMEOUT = 24 * 3_600_000;
const UNLIMITED = -1;

/** A bare number means seconds. */
function readTimeout(line: Directive): number {
  const text = onlyArg(line, `${line.name} DURATION`);
  const timeout = /^\+?\d+$/.test(text) ? Number(text) * 1000 : readDuration(line, text);
  if (timeout < MIN_TIMEOUT || timeout > MAX_TIMEOUT) throw badValue(line, text, 'a duration from 1s to 24h');
  return timeout;
}

function readMaxQueries(line: Directive): number {
  const text = onlyArg(line, 'maxtcpqueries COUNT');
  const count = readInteger(line, text, UNLIMITED, 2 ** 31 - 1);
  if (count === 0) throw badValue(line, text, 'a number above zero, or -1 for no limit');
  return count === UNLIMITED ? Number.POSITIVE_INFINITY : count;
}

export const configure: Configure = (directives, block) => {
  const limits = block.settings.tcpLimits;
  for (const directive of directives) {
    expectArgs(directive, 0, 0, 'timeouts { … }');
    if (directive.options.length === 0) {
      throw new CorefileError(
        directive,
        'it sets nothing',
        'give read, write, idle or maxtcpqueries in braces',
      );
    }
    readOptions(directive, {
      read(line) {
        limits.readTimeout = readTimeout(line);
      },
      write(line) {
        limits.writeTimeout = readTimeout(line);
      },
      idle(line) {
        limits.idleTimeout = readTimeout(line);
      },
      maxtcpqueries(line) {
        limits.maxQueries = readMaxQueries(line);
      },
    });
  }
  return undefined;
};

import { execFile } from 'node:child_process';
import { codeOf } from '../base/errors.ts';

export interface ProgramResult {
  /** -1 if the program could not be run or did not finish. */
  readonly status: number;
  /** It is installed and did not finish, so its silence says nothing. */
  readonly wasCut: boolean;
  readonly output: string;
  /** What went wrong, on one line. */
  readonly complaint: string;
}

const TIME_LIMIT = 20_000;
/** kube-proxy's list of 10,000 Services is about 2 MiB. */
const MAX_OUTPUT = 16 << 20;

/** Runs `ip` or an iptables program, without a shell. Never rejects. */
export function runProgram(program: string, args: readonly string[], input = ''): Promise<ProgramResult> {
  // A container's PATH often leaves out the administrator's folders.
  const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin`, LC_ALL: 'C' };
  return new Promise((resolve) => {
    const limits = { timeout: TIME_LIMIT, maxBuffer: MAX_OUTPUT, killSignal: 'SIGKILL' } as const;
    const child = execFile(program, args, { env, ...limits }, (error, output, errors) => {
      const status = error ? (typeof error.code === 'number' ? error.code : -1) : 0;
      let reason = codeOf(error) === 'ENOENT' ? 'it is not installed' : errors || (error?.message ?? '');
      if (error?.signal) reason = `it was ended by ${error.signal}`;
      if (error?.killed) reason = `it did not finish in ${TIME_LIMIT / 1000} s`;
      const wasCut = status === -1 && codeOf(error) !== 'ENOENT';
      resolve({
        status,
        wasCut,
        output,
        complaint: `${program}: ${reason.trim().replace(/\s*\n\s*/g, ' ')}`,
      });
    });
    // A program that fails early closes the pipe; its status tells the story.
    child.stdin?.on('error', () => {}).end(input);
  });
}

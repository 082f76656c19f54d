import { type ChildProcess, spawn } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { findProgram, programPath } from './programs.ts';
import { releaseLater, scratchRoot } from './resources.ts';
import { type Patience, waitFor } from './waiting.ts';

export type Command = readonly string[];

export interface ChildOptions {
  readonly cwd?: string;
  /** Added to this process's environment. */
  readonly env?: Readonly<Record<string, string>>;
  readonly input?: string;
  /** `unread` leaves the pipe to fill up; `discard` keeps a chatty process from costing us CPU. */
  readonly stdout?: 'keep' | 'unread' | 'discard';
}

export interface Outcome {
  /** The exit code, or 128 plus the signal's number. */
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
}

const KEPT_CHARACTERS = 4 << 20;
const TICKS_PER_SECOND = 100;

const running = new Set<ChildProcess>();
process.once('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

/** The kernel then ends the child even if this process is killed outright. */
const setpriv = findProgram('setpriv');
const DIE_WITH_PARENT = setpriv ? [setpriv, '--pdeathsig', 'KILL'] : [];

function appended(text: string, more: string): string {
  return text.length > 2 * KEPT_CHARACTERS ? text.slice(-KEPT_CHARACTERS) + more : text + more;
}

/** A process that never outlives the test, scenario or script that started it. */
export class Child {
  readonly exited: Promise<Outcome>;
  readonly #name: string;
  readonly #process: ChildProcess;
  #stdout = '';
  #stderr = '';

  constructor([program = '', ...args]: Command, { cwd, env, input, stdout = 'keep' }: ChildOptions = {}) {
    const [first = '', ...rest] = [...DIE_WITH_PARENT, programPath(program), ...args];
    const child = spawn(first, rest, {
      cwd,
      // Servers and commands then meet no admin socket but those of this run.
      env: { ...process.env, TRUENAME_ADMIN_DIR: scratchRoot(), ...env },
      stdio: [input === undefined ? 'ignore' : 'pipe', stdout === 'discard' ? 'ignore' : 'pipe', 'pipe'],
    });
    this.#name = [program, ...args].join(' ').slice(0, 200);
    this.#process = child;
    running.add(child);
    // A child that exits without reading its input is reported through its status.
    child.stdin?.on('error', () => {}).end(input);
    if (stdout === 'unread') child.once('exit', () => child.stdout?.destroy());
    else {
      child.stdout?.setEncoding('utf8').on('data', (text: string) => {
        this.#stdout = appended(this.#stdout, text);
      });
    }
    child.stderr?.setEncoding('utf8').on('data', (text: string) => {
      this.#stderr = appended(this.#stderr, text);
    });
    child.on('error', (error) => {
      this.#stderr += `${error.message}\n`;
    });
    // A grandchild may hold the pipes open for ever.
    child.once('exit', () => {
      setTimeout(() => {
        for (const pipe of child.stdio) pipe?.destroy();
      }, 2000).unref();
    });
    this.exited = new Promise((resolve) => {
      child.once('close', (code, signal) => {
        running.delete(child);
        const status = code ?? 128 + constants.signals[signal ?? 'SIGKILL'];
        resolve({ status, stdout: this.#stdout, stderr: this.#stderr });
      });
    });
    releaseLater(() => this.stop());
  }

  get pid(): number {
    return this.#process.pid ?? Number.NaN;
  }

  get isRunning(): boolean {
    return this.#process.exitCode === null && this.#process.signalCode === null;
  }

  /** Standard output, then standard error; at least the last 4 MiB of each. */
  get output(): string {
    return this.#stdout + this.#stderr;
  }

  signal(signal: NodeJS.Signals): void {
    this.#process.kill(signal);
  }

  stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<Outcome> {
    this.signal(signal);
    return this.exited;
  }

  /** Like `waitFor`, but gives up as soon as the process exits, and shows what it printed. */
  async waitFor(what: string, probe: () => unknown, patience?: Patience): Promise<void> {
    try {
      await waitFor(what, () => !this.isRunning || probe(), patience);
      if (!this.isRunning) throw new Error(`exit status ${(await this.exited).status}`);
    } catch (cause) {
      throw new Error(`no ${what} from ${this.#name}; it printed:\n${this.output.slice(-3000)}`, { cause });
    }
  }

  rssMiB(): number {
    return this.#statusKiB('VmRSS') / 1024;
  }

  peakRssMiB(): number {
    return this.#statusKiB('VmHWM') / 1024;
  }

  /** User and system time of all threads. */
  cpuSeconds(): number {
    const stat = readFileSync(`/proc/${this.pid}/stat`, 'utf8');
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
  }

  openDescriptors(): number {
    return readdirSync(`/proc/${this.pid}/fd`).length;
  }

  #statusKiB(field: string): number {
    const status = readFileSync(`/proc/${this.pid}/status`, 'utf8');
    return Number(new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(status)?.[1]);
  }
}

/** Runs a command to its end and returns its standard output. @throws unless it exits with 0. */
export async function run(command: Command, options?: ChildOptions): Promise<string> {
  const { status, stdout, stderr } = await new Child(command, options).exited;
  if (status !== 0) throw new Error(`${command.join(' ')} exited with ${status}:\n${stdout}${stderr}`);
  return stdout;
}

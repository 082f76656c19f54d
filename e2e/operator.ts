import { chmodSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Report } from '../scenarios/scenario.ts';
import { programPath } from '../test/lab/programs.ts';
import { scratchDirectory } from '../test/lab/resources.ts';
import { type Cluster, PATIENCE } from './cluster.ts';
import { NODE_NAME } from './control-plane.ts';
import { commandsOf } from './manual.ts';
import { say } from './progress.ts';
import { PROJECT } from './setup/cache.ts';
import { REGISTRY } from './setup/images.ts';
import type { Steps } from './steps.ts';

/** Variables last from one command to the next, as in one terminal. */
const SHELL = `set -a -o pipefail; source variables; PATH=$PWD/bin:$PATH; eval "$1"; status=$?
  export -p >variables; exit $status`;

/** What a job adds to a section of a guide. */
export interface Addition {
  /** Runs after the commands, under their load. */
  readonly check?: () => Promise<unknown>;
  /** Steps of the job's own, before the next section. */
  readonly next?: () => Promise<unknown>;
  readonly mayLose?: number;
}

/** Someone at a terminal in a checkout, who has `truename`, `kubectl` and `helm`, and types what the manual says. */
export class Operator {
  readonly #cluster: Cluster;
  readonly #report: Report;
  readonly #directory = scratchDirectory({
    variables: `REGISTRY=${REGISTRY} NODE=${NODE_NAME}`,
    'bin/truename': `#!/bin/sh\nexec '${process.execPath}' '${PROJECT}/dist/cli.js' "$@"\n`,
  });

  constructor(cluster: Cluster, report: Report) {
    this.#cluster = cluster;
    this.#report = report;
    chmodSync(join(this.#directory, 'bin/truename'), 0o755);
    for (const name of ['kubectl', 'helm'])
      symlinkSync(programPath(name), join(this.#directory, 'bin', name));
    symlinkSync(join(PROJECT, 'chart'), join(this.#directory, 'chart'));
  }

  save(file: string, text: string): void {
    writeFileSync(join(this.#directory, file), text);
  }

  /** @throws unless the command exits with 0. */
  async type(command: string): Promise<void> {
    say(`  $ ${command}`);
    const limited = ['timeout', String(PATIENCE.timeout / 1000), 'bash', '-c', SHELL, 'bash', command];
    const { status, stdout, stderr } = await this.#cluster.network.spawn(limited, { cwd: this.#directory })
      .exited;
    if (status !== 0) throw new Error(`exit status ${status}\n${stdout}${stderr}`);
  }

  /** Types every command of a page, with each section as one step. All must exit with 0. The keys of `additions` are parts of headings. */
  async follow(page: string, steps: Steps, additions: Record<string, Addition>): Promise<void> {
    const sections = [...commandsOf(page)];
    const absent = Object.keys(additions).find((key) => !sections.some(([heading]) => heading.includes(key)));
    if (absent !== undefined) throw new Error(`${page} has no commands under "${absent}"`);
    let failures = 0;
    for (const [heading, commands] of sections) {
      const { check, next, mayLose } =
        Object.entries(additions).find(([key]) => heading.includes(key))?.[1] ?? {};
      const typeAll = async (): Promise<void> => {
        for (const command of commands) {
          await this.type(command).catch((error) => {
            say(String(error));
            failures++;
          });
        }
        await check?.();
      };
      await steps.run(heading, typeAll, mayLose);
      await next?.();
    }
    this.#report.atMost(
      `${page}: failed of ${sections.flatMap(([, all]) => all).length} commands`,
      failures,
      0,
    );
  }
}

import { messageOf } from '../base/errors.ts';
import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';

const ERROR_TYPES = ['iptables', 'iptables_lock', 'interface_add', 'interface_check', 'configmap'] as const;

export type SetupErrorType = (typeof ERROR_TYPES)[number];

/** A failure that knows which of node-cache's counters it belongs to. */
export class SetupError extends Error {
  readonly type: SetupErrorType;

  constructor(type: SetupErrorType, message: string) {
    super(message);
    this.type = type;
  }
}

/** Logs and counts what goes wrong in the node's set-up, under node-cache's metric. */
export class SetupErrors {
  readonly #runtime: Runtime;
  readonly #family: Family<Cell>;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#family = runtime.metrics.counter({
      name: 'coredns_nodecache_setup_errors_total',
      help: "Failures to set up or repair the node's interface, rules or Corefile.",
      labels: ['errortype'],
    });
    for (const type of ERROR_TYPES) this.#family.with(type);
  }

  count(type: SetupErrorType): void {
    this.#family.with(type).value++;
  }

  /** `type` applies unless the error names its own. */
  report(type: SetupErrorType, error: unknown): void {
    this.count(error instanceof SetupError ? error.type : type);
    this.#runtime.log.error(`node: ${messageOf(error)}`);
  }

  /** The page for `-metrics-listen-address`. It holds this metric alone, so that nothing is scraped twice. */
  page(): string {
    const { name, help } = this.#family.description;
    const samples = ERROR_TYPES.map(
      (type) => `${name}{errortype="${type}"} ${this.#family.with(type).value}\n`,
    );
    return `# HELP ${name} ${help}\n# TYPE ${name} counter\n${samples.join('')}`;
  }
}

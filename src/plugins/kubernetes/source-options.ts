import { readdirSync } from 'node:fs';
import { codeOf, messageOf } from '../../base/errors.ts';
import { type Block, locate } from '../../chain/plugin.ts';
import type { ApiSettings } from '../../cluster/api/settings.ts';
import { badValue, expectArgs, onlyArg, readInteger } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';

/** Where the cluster's objects come from. */
export interface SourceOptions {
  /** An absolute path. If it is set, `api` is empty. */
  manifests: string | undefined;
  api: ApiSettings;
  /** The server that `api` led to when its files were read, as a key. */
  server?: string;
}

/** Beyond what Go can read, so that every limit that CoreDNS takes is taken. */
const MAX_LIMIT = 2 ** 63;

export class SourceOptionsReader {
  readonly options: SourceOptions = { manifests: undefined, api: {} };
  readonly #block: Block;
  readonly #apiLines = new Map<string, Directive>();
  #manifestsLine: Directive | undefined;

  readonly readers: Readonly<Record<string, (line: Directive) => void>> = {
    manifests: (line) => {
      this.options.manifests = this.#block.resolvePath(onlyArg(line, 'manifests DIRECTORY'));
      this.#manifestsLine = line;
    },
    endpoint: (line) => {
      const [endpoint, ...others] = expectArgs(line, 1, Infinity, 'endpoint URL').flatMap((arg) =>
        arg.split(','),
      );
      if (others.length > 0) this.#block.warn(line, 'only the first endpoint is used', 'delete the others');
      this.#setApi(line, { endpoint });
    },
    tls: (line) => {
      const paths = expectArgs(line, 3, 3, 'tls CERT KEY CA').map((path) => locate(path, this.#block));
      const [cert, key, ca] = paths as [string, string, string];
      this.#setApi(line, { tls: { cert, key, ca } });
    },
    kubeconfig: (line) => {
      const [file = '', context] = expectArgs(line, 1, 2, 'kubeconfig FILE [CONTEXT]');
      this.#setApi(line, { kubeconfig: { file: locate(file, this.#block), context } });
    },
    apiserver_qps: (line) => {
      const text = onlyArg(line, 'apiserver_qps RATE');
      const qps = /^(?:\+?inf(?:inity)?|nan)$/i.test(text) ? 0 : Number(text || Number.NaN);
      if (!(qps >= 0)) throw badValue(line, text, 'a number of requests per second');
      this.#setApi(line, { qps });
    },
    apiserver_burst: (line) => {
      this.#setApi(line, { burst: readInteger(line, onlyArg(line, 'apiserver_burst COUNT'), 0, MAX_LIMIT) });
    },
    apiserver_max_inflight: (line) => {
      const text = onlyArg(line, 'apiserver_max_inflight COUNT');
      this.#setApi(line, { maxInflight: readInteger(line, text, 0, MAX_LIMIT) });
    },
  };

  constructor(block: Block) {
    this.#block = block;
  }

  /** Reads the files that the options name. A pod's own credentials are not looked for until the start. */
  async check(): Promise<CorefileError[]> {
    if (this.#manifestsLine) return this.#checkManifests(this.#manifestsLine);
    const decisive = this.#apiLines.get('kubeconfig') ?? this.#apiLines.get('endpoint');
    for (const line of [this.#apiLines.get('endpoint'), this.#apiLines.get('tls')]) {
      if (!line || decisive?.name === 'endpoint') continue;
      const reason = decisive ? 'beside "kubeconfig"' : 'without "endpoint"';
      this.#block.warn(line, `"${line.name}" has no effect ${reason}`, 'delete the line');
    }
    if (!decisive) return [];
    try {
      const { keyOfAccess, loadAccess } = await import('../../cluster/api/access.ts');
      this.options.server = keyOfAccess(await loadAccess(this.options.api));
      return [];
    } catch (error) {
      return [
        new CorefileError(
          decisive,
          messageOf(error),
          `correct "${decisive.name}" or the files that it needs`,
        ),
      ];
    }
  }

  #setApi(line: Directive, settings: ApiSettings): void {
    this.options.api = { ...this.options.api, ...settings };
    this.#apiLines.set(line.name, line);
  }

  #checkManifests(line: Directive): CorefileError[] {
    const errors = [...this.#apiLines.values()].map(
      (other) =>
        new CorefileError(other, `"${other.name}" cannot stand beside "manifests"`, 'keep one of them'),
    );
    try {
      readdirSync(this.options.manifests as string);
    } catch (error) {
      const problem = `cannot list ${this.options.manifests} (${codeOf(error)})`;
      errors.push(new CorefileError(line, problem, 'name a directory of YAML or JSON files'));
    }
    return errors;
  }
}

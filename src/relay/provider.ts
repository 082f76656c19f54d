import { BackOff, pause } from '../base/back-off.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { parseServerUrl, readBearer, readPem } from '../cluster/api/credentials.ts';
import type { SourceProvider } from '../cluster/feed.ts';
import type { RelayAccess, RelaySource } from './source.ts';

const READINESS_POLL_INTERVAL = 100;

/** The values of `--relay`, `--relay-ca`, `--relay-token` and `--relay-server-name`. */
export interface RelayFlags {
  /** Each may hold several URLs, separated by commas. */
  readonly urls: readonly string[];
  readonly caFile?: string | undefined;
  readonly tokenFile?: string | undefined;
  readonly serverName?: string | undefined;
}

/** Give it to the server as `CLUSTER_SOURCE`. */
export class RelayProvider implements SourceProvider {
  readonly key: string;
  readonly #access: RelayAccess;
  #sources: RelaySource[] = [];

  /** Undefined if no flag is set. @throws Error that names the flag or the file that is wrong. */
  static fromFlags({ urls: given, caFile, tokenFile, serverName }: RelayFlags): RelayProvider | undefined {
    if (given.length === 0 && !caFile && !tokenFile && !serverName) return undefined;
    const texts = given.flatMap((text) => text.split(',')).map((text) => text.trim());
    const urls = texts.filter(Boolean).map((text) => parseServerUrl(text, 'https'));
    if (urls.length === 0 || !caFile || !tokenFile) {
      throw new Error('--relay URL, --relay-ca FILE and --relay-token FILE must be given together');
    }
    const plain = urls.find(({ protocol }) => protocol !== 'https:');
    if (plain) throw new Error(`--relay ${plain.origin} would send the token in the clear; use https`);
    readPem(caFile);
    readBearer(tokenFile);
    return new RelayProvider({ urls, caFile, tokenFile, serverName: serverName || undefined });
  }

  private constructor(access: RelayAccess) {
    this.#access = access;
    this.key = `relay ${access.urls.map(({ origin }) => origin).join(', ')}`;
  }

  async open(runtime: Runtime): Promise<RelaySource> {
    const { RelaySource } = await import('./source.ts');
    const source = await RelaySource.open(this.#access, runtime);
    this.#sources = [...this.#sources.filter(({ isClosed }) => !isClosed), source];
    return source;
  }

  /**
   * Call it once pods can reach the server. It waits until the server has the whole cluster too, and then tells
   * a relay, which may remove the node's start-up taint. It tries until that works or `signal` aborts.
   */
  async reportReady({ clock, log, random }: Runtime, signal: AbortSignal): Promise<void> {
    const retries = new BackOff(random, 1000, 30_000);
    while (!signal.aborted) {
      const sources = this.#sources.filter(({ isClosed }) => !isClosed);
      let delay = READINESS_POLL_INTERVAL;
      try {
        if (sources[0] && sources.every(({ isSynced }) => isSynced)) return await sources[0].reportReady();
      } catch (error) {
        if (!signal.aborted)
          log.warning(`cannot tell the relay that this node is ready: ${messageOf(error)}`);
        delay = retries.next();
      }
      await pause(clock, delay, signal);
    }
  }
}

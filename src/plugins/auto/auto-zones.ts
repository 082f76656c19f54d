import { setImmediate as nextTurn } from 'node:timers/promises';
import type { DataFiles } from '../../base/data-files.ts';
import { messageOf } from '../../base/errors.ts';
import { poll } from '../../base/file-watch.ts';
import { FileProblems } from '../../base/problems.ts';
import type { Block, Host } from '../../chain/plugin.ts';
import { lastOne, readZones } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import type { LowerName } from '../../wire/name.ts';
import { readZoneOptions, type ZoneOptions } from '../../zone/options.ts';
import { type ServedZone, serveZones } from '../../zone/serve.ts';
import { ZONES_VERSION, ZoneLoader } from '../../zone/zone-loader.ts';
import { findZoneFiles, readDirectory, type ZoneDirectory } from './directory.ts';

/** Queries are served in between, however many zones there are. */
const ZONES_PER_TURN = 20;

/** The zones of one directory. A file counts from the moment that it could be loaded once. */
export class AutoZones {
  readonly #directive: Directive;
  readonly #directory: ZoneDirectory;
  readonly #options: ZoneOptions;
  readonly #files: DataFiles;
  readonly #loaders = new Map<LowerName, ZoneLoader>();
  readonly #catalog = new Map<LowerName, ServedZone>();
  /** What the latest scan found wrong, which the next need not say again. */
  #reported: readonly string[] = [];

  constructor(directive: Directive, block: Block) {
    const directories: Directive[] = [];
    this.#directive = directive;
    this.#files = block.files;
    this.#options = readZoneOptions(directive, readZones(directive, directive.args, block.zones), block, {
      directory: (line) => directories.push(line),
    });
    this.#directory = readDirectory(lastOne(directories), block);
  }

  /** One bad file must not keep the other zones from being served, so it is no error. */
  async load(block: Block): Promise<void> {
    const warn = (problem: string): void =>
      block.warn(this.#directive, problem, 'correct it, and until then the rest is served');
    await this.#scan(warn);
    for (const loader of this.#loaders.values()) {
      for (const problem of await loader.load().catch((error) => [messageOf(error)])) warn(problem);
      this.#admit(loader);
    }
  }

  start(host: Host): void {
    serveZones(host, 'auto', this.#catalog, [this.#options]);
    if (this.#options.reload === 0) return;
    const timer = poll(host.clock, this.#options.reload, () => this.#refresh(host));
    host.onStop(() => timer.cancel());
  }

  async #refresh(host: Host): Promise<void> {
    await this.#scan((problem) => host.log.warning(problem));
    for (const apex of this.#catalog.keys()) {
      if (this.#loaders.has(apex)) continue;
      this.#catalog.delete(apex);
      host.versions.bump(ZONES_VERSION);
      host.log.info(`Deleting zone ${JSON.stringify(apex)}`);
    }
    for (const [index, loader] of [...this.#loaders.values()].entries()) {
      await loader.reloadIfChanged(host, this.#options.reloadByMtime);
      if (this.#admit(loader)) host.versions.bump(ZONES_VERSION);
      if ((index + 1) % ZONES_PER_TURN === 0) await nextTurn();
    }
  }

  /** Tells whether the zone is new. */
  #admit(loader: ZoneLoader): boolean {
    if (!loader.zone || this.#catalog.has(loader.apex)) return false;
    this.#catalog.set(loader.apex, { loader, options: this.#options });
    return true;
  }

  /** A directory that cannot be listed changes nothing. */
  async #scan(warn: (problem: string) => void): Promise<void> {
    const problems = new FileProblems();
    const root = this.#directory.path;
    try {
      const paths = await this.#files.load(root, () => this.#files.source.list(root));
      const files = findZoneFiles(this.#directory, paths, problems);
      for (const [apex, { path }] of this.#loaders) {
        if (files.get(apex) !== path) this.#files.forget(path);
        if (!files.has(apex)) this.#loaders.delete(apex);
      }
      for (const [apex, path] of files) {
        const loader = this.#loaders.get(apex) ?? new ZoneLoader(apex, path, this.#files);
        loader.path = path;
        this.#loaders.set(apex, loader);
      }
    } catch (error) {
      problems.add(`cannot list ${this.#directory.path}: ${messageOf(error)}`);
    }
    const found = problems.list(this.#directory.path);
    for (const problem of found) if (!this.#reported.includes(problem)) warn(problem);
    this.#reported = found;
  }
}

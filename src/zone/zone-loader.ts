import type { DataFiles, ReadFile } from '../base/data-files.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { LowerName } from '../wire/name.ts';
import { loadZone } from './load-zone.ts';
import type { Zone } from './zone.ts';

/** What every answer from a zone file depends on, and every query that one let pass. */
export const ZONES_VERSION = 'zone files';

/** Keeps the latest good version of one zone. */
export class ZoneLoader {
  readonly apex: LowerName;
  path: string;
  /** Undefined until the file could be read once. */
  zone: Zone | undefined;
  /** Of each file that the latest attempt opened, included ones too. */
  #stamps = new Map<string, string>();
  readonly #files: DataFiles;

  constructor(apex: LowerName, path: string, files: DataFiles) {
    this.#files = files;
    this.apex = apex;
    this.path = path;
  }

  /** Returns the flaws that did not stop it. @throws FileError or ZoneFileError */
  async load(): Promise<string[]> {
    const { zone, problems } = await this.#files.load(this.path, (read) => this.#read(read));
    this.zone = zone;
    return problems;
  }

  /** Never rejects. Unless `anyChange` is set, only another serial makes a new version count. */
  async reloadIfChanged({ log, metrics, versions }: Runtime, anyChange: boolean): Promise<void> {
    const { stampOf } = this.#files.source;
    if (this.#stamps.has(this.path) && [...this.#stamps].every(([path, stamp]) => stampOf(path) === stamp))
      return;
    const name = JSON.stringify(this.apex);
    try {
      const loaded = await this.#files.load(this.path, async (read) => {
        const version = await this.#read(read);
        return anyChange || version.zone.serial !== this.zone?.serial ? version : undefined;
      });
      if (!loaded) {
        log.warning(
          `${this.path} was written, but zone ${name} still has serial ${this.zone?.serial} and is not reloaded; raise the serial or use "reload_by_mtime"`,
        );
        return;
      }
      const { zone, problems } = loaded;
      this.zone = zone;
      versions.bump(ZONES_VERSION);
      for (const problem of problems) log.warning(problem);
      log.info(
        `Successfully reloaded zone ${name} in ${JSON.stringify(this.path)} with ${zone.serial} SOA serial`,
      );
    } catch (error) {
      const help = 'Changes to a zone file that could not be loaded.';
      metrics.counter({ name: 'truename_zone_load_failures_total', help, labels: ['zone'] }).with(this.apex)
        .value++;
      log.error(
        `${messageOf(error)}; zone ${name} ${this.zone ? `stays at serial ${this.zone.serial}` : 'is not loaded'}`,
      );
    }
  }

  #read(read: ReadFile): ReturnType<typeof loadZone> {
    this.#stamps = new Map();
    return loadZone(this.path, this.apex, (path, maxBytes) => {
      this.#stamps.set(path, this.#files.source.stampOf(path));
      return read(path, maxBytes);
    });
  }
}

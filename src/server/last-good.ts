import { copiesOf, DISK, type FileSource } from '../base/data-files.ts';
import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Entry, SavedState, StateFile } from '../base/saved-state.ts';
import type { Corefile, CorefileSource } from '../corefile/corefile.ts';
import { parseCorefile } from '../corefile/parse.ts';
import { filesOf, type Plan } from './plan.ts';

/** Characters, of all data files together. One that does not fit is read from the disk again. */
export const MAX_SAVED_TEXT: number = 4 << 20;
/** The other keys are the paths of data files. */
const SOURCE = 'source';

type Saved = CorefileSource | string;

/** The Corefile that this pod last served, with its files, for a start at which the present one fails. */
export class LastGood {
  readonly #file: StateFile<Saved>;
  readonly #inUse: Cell;
  #served: { readonly source: CorefileSource; readonly plan: Plan } | undefined;
  #isStarting = true;

  constructor(state: SavedState, { metrics }: Runtime) {
    this.#file = state.open('corefile', '');
    this.#inUse = metrics
      .gauge({
        name: 'truename_corefile_last_good',
        help: 'Whether the last good Corefile serves, in place of one that cannot start.',
      })
      .with();
  }

  get isInUse(): boolean {
    return this.#inUse.value === 1;
  }

  async recall(): Promise<Corefile | undefined> {
    const saved = new Map((await this.#file.read('own'))?.entries());
    const source = saved.get(SOURCE) as CorefileSource | undefined;
    if (!source) return undefined;
    saved.delete(SOURCE);
    const { text, fileName, defaultPort, imported } = source;
    const corefile = parseCorefile(text, fileName, { defaultPort, environment: process.env }, imported);
    return { ...corefile, savedFiles: this.#filesFrom(saved as Map<string, string>) };
  }

  /** Never rejects. */
  async serving({ source, savedFiles }: Corefile, plan: Plan): Promise<void> {
    this.#inUse.value = Number(savedFiles !== undefined);
    this.#isStarting = false;
    this.#served = source && { source, plan };
    this.filesChanged();
    await this.#file.save();
  }

  filesChanged(): void {
    const served = this.#served;
    if (served)
      this.#file.replace({ entries: () => entriesOf(served.source, served.plan), note: () => null });
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  /** The copies are for the start. Then each directive finds its files changed, and takes them if they are good. */
  #filesFrom(texts: ReadonlyMap<string, string>): FileSource {
    const copies = copiesOf(texts, '');
    const sourceOf = (path: string): FileSource => (this.#isStarting && texts.has(path) ? copies : DISK);
    return {
      read: (path, maxBytes) => sourceOf(path).read(path, maxBytes),
      stampOf: (path) => sourceOf(path).stampOf(path),
      modifiedAt: (path) => sourceOf(path).modifiedAt(path),
      list: (directory) => {
        const saved = this.#isStarting ? copies.list(directory) : [];
        return saved.length > 0 ? saved : DISK.list(directory);
      },
    };
  }
}

function* entriesOf(source: CorefileSource, plan: Plan): Generator<Entry<Saved>> {
  const texts = filesOf(plan).flatMap(({ served }) => [...served.values()].flatMap((read) => [...read]));
  let room = MAX_SAVED_TEXT;
  yield [SOURCE, source];
  for (const [path, text] of new Map(texts)) {
    if (text.length > room) continue;
    room -= text.length;
    yield [path, text];
  }
}

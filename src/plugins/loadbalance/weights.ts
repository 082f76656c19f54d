import { type Address, parseAddress } from '../../base/address.ts';
import type { DataFiles, ReadFile } from '../../base/data-files.ts';
import { messageOf } from '../../base/errors.ts';
import { watchFile } from '../../base/file-watch.ts';
import type { Random } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import { FileError } from '../../base/text-file.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { type LowerName, lowerCase, parseLowerName } from '../../wire/name.ts';
import { isAddress, type Reordering, rearrange } from './order.ts';

type Weights = ReadonlyMap<LowerName, ReadonlyMap<Address, number>>;

const MAX_FILE_SIZE = 1 << 20;
const MAX_WEIGHT = 255;

/** The weights of `loadbalance weighted`: a line with a name, then lines of an address and its weight. */
export class WeightFile {
  readonly #path: string;
  readonly #files: DataFiles;
  readonly #stamp: string;
  #weights: Weights = new Map();

  constructor(path: string, files: DataFiles) {
    this.#path = path;
    this.#files = files;
    this.#stamp = files.source.stampOf(path);
  }

  /** Tells whether the file exists. @throws if it does and cannot be read. */
  async load(): Promise<boolean> {
    try {
      await this.#read();
      return true;
    } catch (error) {
      if (error instanceof FileError && error.code === 'ENOENT') return false;
      throw error;
    }
  }

  async #read(): Promise<void> {
    this.#weights = await this.#files.load(this.#path, (read) => readWeights(this.#path, read));
  }

  /** Returns the function that stops following the file. */
  follow(interval: number, { clock, log }: Runtime): () => void {
    const reread = (): Promise<void> =>
      this.#read().catch((error) => log.error(`${messageOf(error)}; the earlier weights stay`));
    const timer = watchFile(clock, this.#path, interval, reread, this.#stamp, this.#files.source.stampOf);
    return () => timer.cancel();
  }

  /** Draws the first address by weight. One that the file does not list weighs 1. */
  reordering(random: Random): Reordering {
    const drawFirst = (records: readonly ResourceRecord[]): ResourceRecord[] => {
      const weights = records.map(({ name, data }) => this.#weights.get(lowerCase(name))?.get(data) ?? 1);
      let ticket = random.below(weights.reduce((sum, weight) => sum + weight));
      const winner = weights.findIndex((weight) => {
        ticket -= weight;
        return ticket < 0;
      });
      return records.with(winner, records[0] as ResourceRecord).with(0, records[winner] as ResourceRecord);
    };
    return (reply, trail) => {
      if (reply.answer.filter(isAddress).length < 2) return reply;
      trail.doNotStore();
      return this.#weights.size === 0
        ? reply
        : { ...reply, answer: rearrange(reply.answer, isAddress, drawFirst) };
    };
  }
}

function readWeights(path: string, read: ReadFile): Weights {
  const weights = new Map<LowerName, Map<Address, number>>();
  let current: Map<Address, number> | undefined;
  for (const [index, line] of read(path, MAX_FILE_SIZE).split('\n').entries()) {
    const [first, weight, extra] = line.replace(/#.*/, '').trim().split(/\s+/);
    if (!first) continue;
    const address = parseAddress(first);
    const name = address === undefined && weight === undefined ? parseLowerName(first) : undefined;
    const value = /^\d+$/.test(weight ?? '') && extra === undefined ? Number(weight) : 0;
    if (name) {
      current = weights.get(name) ?? new Map();
      weights.set(name, current);
    } else if (current && address !== undefined && value >= 1 && value <= MAX_WEIGHT) {
      current.set(address, value);
    } else {
      throw new Error(
        `${path}:${index + 1}: expected a name, or below one an address and a weight from 1 to ${MAX_WEIGHT}`,
      );
    }
  }
  return weights;
}

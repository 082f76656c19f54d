import { CHAIN_ORDER, SLOTS } from '../chain/order.ts';
import type { Configure } from '../chain/plugin.ts';

/** A directive of the embedding program's own. */
export interface CustomPlugin {
  readonly name: string;
  /** The directive that it stands just ahead of in the chain. */
  readonly before: string;
  readonly configure: Configure;
}

/** The directives that a server knows, in chain order. */
export class Directives {
  readonly order: readonly string[];
  readonly slots: readonly string[];
  readonly #custom: readonly CustomPlugin[];

  constructor(custom: readonly CustomPlugin[] = []) {
    const order = [...CHAIN_ORDER];
    const slots = [...SLOTS];
    for (const { name, before } of custom) {
      if (order.includes(name)) throw new Error(`there is already a directive named "${name}"`);
      if (!order.includes(before))
        throw new Error(`"${name}" cannot stand before "${before}", which is unknown`);
      const index = order.indexOf(before);
      // Ahead of a second slot too, so that `cache` hides no query from a directive before `forward`.
      slots.splice(slots.indexOf(order[index - 1] ?? '') + 1, 0, name);
      order.splice(index, 0, name);
    }
    this.order = order;
    this.slots = slots;
    this.#custom = custom;
  }

  /** A directive's code is loaded only if a Corefile uses it. `name` must be in `order`. */
  async load(name: string): Promise<Configure> {
    const custom = this.#custom.find((plugin) => plugin.name === name);
    if (custom) return custom.configure;
    const plugin: { configure: Configure } = await import(/* @vite-ignore */ `../plugins/${name}/plugin.ts`);
    return plugin.configure;
  }
}

import type { LabelProvider } from '../../chain/capabilities.ts';
import type { Capability } from '../../chain/plugin.ts';

/** Runs all of a block's label providers. `view` reads it, since it decides before the chain begins. */
export const LABEL_COLLECTOR: Capability<LabelProvider> = { name: 'label collector' };

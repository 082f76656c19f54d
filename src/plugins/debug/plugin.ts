import type { Configure } from '../../chain/plugin.ts';
import { readOptions, switchOn } from '../../corefile/arguments.ts';

export const configure: Configure = (directives) => {
  for (const directive of directives) {
    switchOn(directive);
    readOptions(directive, {});
  }
  return async (host) => {
    await host.share('debug', ({ log: { sink } }) => {
      sink.debugging = true;
      return {
        close(): void {
          sink.debugging = false;
        },
      };
    });
  };
};

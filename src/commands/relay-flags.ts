import { messageOf } from '../base/errors.ts';
import type { RelayProvider } from '../relay/provider.ts';
import { type Flags, UsageError } from './flags.ts';

/** For any server that takes its cluster data from a relay. */
export const RELAY_FLAGS = {
  relay: { value: 'URL', help: 'take cluster data from this relay, not the API server; may be repeated' },
  'relay-ca': { value: 'FILE', help: "the authority that signed the relay's certificate" },
  'relay-token': { value: 'FILE', help: 'a service-account token with the audience "truename"' },
  'relay-server-name': { value: 'NAME', help: "the name in the relay's certificate, if not the URL's" },
} as const;

/** Undefined without `--relay`. @throws UsageError */
export async function relayProviderOf(
  flags: Flags<keyof typeof RELAY_FLAGS>,
): Promise<RelayProvider | undefined> {
  if (!(Object.keys(RELAY_FLAGS) as (keyof typeof RELAY_FLAGS)[]).some((name) => flags.has(name)))
    return undefined;
  const { RelayProvider } = await import('../relay/provider.ts');
  try {
    return RelayProvider.fromFlags({
      urls: flags.all('relay'),
      caFile: flags.text('relay-ca'),
      tokenFile: flags.text('relay-token'),
      serverName: flags.text('relay-server-name'),
    });
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

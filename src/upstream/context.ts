import type { Runtime } from '../base/runtime.ts';
import type { OpenLink } from '../transport/datagram-link.ts';
import type { ConnectTls, ForwardSettings } from './settings.ts';

/** What the upstreams of one `forward` have in common. */
export interface UpstreamContext {
  readonly runtime: Runtime;
  readonly settings: ForwardSettings;
  readonly openLink: OpenLink;
  /** The open connections of the whole server. */
  readonly connections: { weight: number };
  /** Required if any upstream speaks TLS. It is passed in so that TLS is loaded only then. */
  readonly connectTls: ConnectTls | undefined;
}

import { askOverHttps, openSession } from '../../upstream/exchange/doh.ts';
import type { ConnectTls, DohMethod, Target } from '../../upstream/settings.ts';
import type { NameServer } from '../common/stub-resolver.ts';

/** Each query gets a connection of its own. */
export function overHttps(target: Target, method: DohMethod, connect: ConnectTls): NameServer['carry'] {
  return (_, query, { onBytes, onFailure }) => {
    const socket = connect(target, undefined);
    const lost = (): void => onFailure('the connection closed without a reply');
    socket.on('error', onFailure).on('close', lost);
    socket.once('secureConnect', () => {
      try {
        const session = openSession(socket, target).on('error', onFailure);
        askOverHttps(session, target, method, query, { replied: onBytes, rejected: onFailure, lost });
      } catch (error) {
        onFailure(error);
      }
    });
    return () => socket.destroy();
  };
}

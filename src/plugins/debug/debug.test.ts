import { expect, it } from 'vitest';
import { sendBytes } from '../../../test/support/dns-client.ts';
import { startServer } from '../../../test/support/test-server.ts';

it('debug says why a message was refused, until a reload removes it', async () => {
  const server = await startServer('. {\ndebug\nwhoami\n}');
  await sendBytes(server.address, Buffer.alloc(12));
  await server.reload('. {\nwhoami\n}');
  await sendBytes(server.address, Buffer.alloc(12));
  const lines = server.runtime.logLines.filter((line) => line.startsWith('[DEBUG]'));
  expect(lines).toEqual(['[DEBUG] refused a message: not exactly one question']);
});

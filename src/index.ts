export { startServer } from './library/start-server.ts';
export type { Answer, Plugin, Question, RunningServer, ServerOptions } from './library/types.ts';

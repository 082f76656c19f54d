// npm runs this before it packs, and after it installs in a checkout or from a git URL.
import { execSync } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';

const run = (command) => execSync(command, { stdio: ['ignore', process.stderr, process.stderr] });
const { NODE_ENV, npm_command: command } = process.env;

if (!existsSync('node_modules/typescript')) {
  // `npm ci --omit=dev` asks for no compiler, and must leave what is built alone.
  const isPacking = command === 'pack' || command === 'publish';
  if (NODE_ENV === 'production' && !isPacking) process.exit();
  // The flags undo those of an outer `npm install --global` or `npm pack --dry-run`, which this npm inherits.
  run('npm ci --include=dev --ignore-scripts --global=false --location=project --dry-run=false');
}
// What was built from a file that is gone must not be packed.
rmSync('dist', { recursive: true, force: true });
run('npm run -s build');

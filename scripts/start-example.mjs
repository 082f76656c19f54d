// `npm start`: serves the example in this process, so that Ctrl-C and signals reach the server itself.
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('../examples', import.meta.url)));
process.argv.splice(2, 0, '-conf', 'Corefile');
console.log('Serving examples/ on 127.0.0.1:1053. Edit examples/manifests, and try:\n');
console.log('  dig @127.0.0.1 -p 1053 web.shop.svc.cluster.local\n');
await import('../dist/cli.js');

/** A folder may import from its own layer and from the layers listed before it. */
const layers = [
  ['base'],
  ['wire'],
  ['corefile'],
  ['chain'],
  ['table', 'transport', 'upstream', 'cluster'],
  ['plugins'],
  ['server', 'relay', 'node', 'admin'],
  ['commands', 'library', 'cli.ts', 'main.ts', 'index.ts'],
];

const inLayers = (folders) => `^src/(${folders.join('|')})(/|$)`;

module.exports = {
  forbidden: [
    ...layers.slice(0, -1).map((folders, index) => ({
      name: `${folders.join('-')}-imports-a-later-layer`,
      severity: 'error',
      from: { path: inLayers(folders) },
      to: { path: inLayers(layers.slice(index + 1).flat()) },
    })),
    {
      name: 'folder-without-a-layer',
      severity: 'error',
      from: { path: '^src/', pathNot: inLayers(layers.flat()) },
      to: {},
    },
    { name: 'cycle', severity: 'error', from: {}, to: { circular: true } },
    { name: 'source-imports-tests', severity: 'error', from: { path: '^src/' }, to: { path: '^test/' } },
  ],
  options: {
    // Needs @swc/core, since this version of TypeScript has no parser that a program can call.
    parser: 'swc',
    exclude: '\\.test\\.ts$',
    doNotFollow: { path: 'node_modules' },
  },
};

/** A folder may import from its own layer and from the layers listed before it. */
const layers = [
  ['base'],
  ['platform'],
  ['wire', 'lang', 'net'],
  ['corefile'],
  ['chain'],
  ['table', 'transport', 'upstream', 'cluster', 'zone', 'state'],
  ['plugins'],
  ['server', 'relay', 'node', 'admin'],
  ['tools'],
  ['commands', 'library', 'cli.ts', 'main.ts', 'index.ts'],
];

const inLayers = (folders) => `^src/(${folders.join('|')})(/|$)`;
const forbid = (name, from, to) => ({ name, severity: 'error', from, to });

module.exports = {
  forbidden: [
    ...layers
      .slice(0, -1)
      .map((folders, index) =>
        forbid(
          `${folders.join('-')}-imports-a-later-layer`,
          { path: inLayers(folders) },
          { path: inLayers(layers.slice(index + 1).flat()) },
        ),
      ),
    forbid('folder-without-a-layer', { path: '^src/', pathNot: inLayers(layers.flat()) }, {}),
    forbid(
      'plugin-imports-another',
      { path: '^src/plugins/([^/]+)/' },
      { path: '^src/plugins/', pathNot: '^src/plugins/$1/' },
    ),
    forbid(
      'tool-imports-another',
      { path: '^src/tools/([^/]+)/' },
      { path: '^src/tools/', pathNot: '^src/tools/($1|common)/' },
    ),
    forbid('admin-imports-node', { path: '^src/admin/' }, { path: '^src/node/' }),
    forbid('server-imports-a-role', { path: '^src/server/' }, { path: '^src/(admin|node|relay)/' }),
    forbid('koffi-outside-platform', { path: '^src/', pathNot: '^src/platform/' }, { path: 'koffi' }),
    forbid('cycle', {}, { circular: true }),
    forbid('source-imports-tests', { path: '^src/' }, { path: '^(test|bench|scenarios|e2e)/' }),
  ],
  options: {
    // Needs @swc/core, since this version of TypeScript has no parser that a program can call.
    parser: 'swc',
    exclude: '\\.test\\.ts$',
    doNotFollow: { path: 'node_modules' },
  },
};

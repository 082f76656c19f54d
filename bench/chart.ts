import type { Bar } from './results.ts';

const WIDTH = 720;
const LABEL_WIDTH = 90;
const LONGEST_BAR = 560;
const LINE = 18;

/** A bar chart in SVG, with all rows on one scale. */
export function drawChart(rows: ReadonlyMap<string, readonly Bar[]>): string {
  const largest = Math.max(...[...rows.values()].flat().map(({ perCpuSecond }) => perCpuSecond));
  const parts = [
    '<text x="10" y="22" font-size="15" font-weight="bold">Thousands of answers per second of server CPU</text>',
  ];
  let y = 26;
  for (const [title, bars] of rows) {
    y += LINE + 8;
    parts.push(`<text x="10" y="${y}" font-weight="bold">${title}</text>`);
    for (const { contender, perCpuSecond } of bars) {
      const width = Math.round((perCpuSecond / largest) * LONGEST_BAR);
      const colour = contender === 'truename' ? '#0b6bcb' : '#9aa4af';
      y += LINE;
      parts.push(
        `<text x="${LABEL_WIDTH - 6}" y="${y}" text-anchor="end">${contender}</text>`,
        `<rect x="${LABEL_WIDTH}" y="${y - 11}" width="${width}" height="13" fill="${colour}"/>`,
        `<text x="${LABEL_WIDTH + width + 6}" y="${y}">${Math.round(perCpuSecond / 1000)}</text>`,
      );
    }
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + LINE}" font-family="sans-serif" font-size="12">`,
    '<title>Answers per second of server CPU</title>',
    '<rect width="100%" height="100%" fill="white"/>',
    ...parts,
    '</svg>\n',
  ].join('\n');
}

import { write } from './output.ts';

/** To the alternate screen, without a cursor and without wrapping; and back. */
const ENTER = '\x1b[?1049h\x1b[?25l\x1b[?7l';
const LEAVE = '\x1b[?7h\x1b[?25h\x1b[?1049l';
const HOME = '\x1b[H';
const CLEAR_LINE = '\x1b[2K';
const CLEAR_BELOW = '\x1b[J';
/** With Ctrl-C and Ctrl-D, which are no signals in raw mode. */
const QUIT_KEYS: readonly string[] = ['q', 'Q', '\x03', '\x04'];

/** Gives the lines for a terminal of this size. */
export type Picture = (size: { readonly columns: number; readonly rows: number }) => readonly string[];

/** Lends the whole terminal to `work`, until that ends or the user quits, and leaves it as it was. */
export async function withScreen(
  work: (show: (picture: Picture) => Promise<boolean>) => Promise<void>,
): Promise<void> {
  const { stdin, stdout } = process;
  let current: Picture = () => [];
  let isOpen = true;

  async function show(picture: Picture): Promise<boolean> {
    current = picture;
    const lines = picture({ columns: stdout.columns || 80, rows: stdout.rows || 24 });
    const text = lines.map(
      (line, index) => `${CLEAR_LINE}${index === lines.length - 1 ? CLEAR_BELOW : ''}${line}`,
    );
    return isOpen && write(HOME + text.join('\r\n'));
  }

  const quit = new Promise<void>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => resolve());
    if (!stdin.isTTY) return;
    stdin
      .on('error', () => resolve())
      .setRawMode(true)
      .setEncoding('utf8');
    stdin.on('data', (keys: string) => QUIT_KEYS.some((key) => keys.includes(key)) && resolve());
  });
  stdout.on('resize', () => void show(current));
  await write(ENTER);
  try {
    await Promise.race([work(show), quit]);
  } finally {
    isOpen = false;
    if (stdin.isTTY) stdin.setRawMode(false);
    await write(LEAVE);
  }
}

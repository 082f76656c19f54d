/** Control characters but the tab, and what else moves a cursor or turns text around. */
const UNPRINTABLE = /[^\t\x20-\x7e\xa0-\u2027\u202f-\u2065\u206a-\uffff]/g;

/** Text that stays on its line and cannot steer a terminal. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => {
    if (character === '\n') return '\\n';
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

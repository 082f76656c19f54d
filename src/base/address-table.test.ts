import { expect, test } from 'vitest';
import { parseAddress } from './address.ts';
import { AddressTable, FIRST_FIELD, keyOfAddress, NO_ROW } from './address-table.ts';
import { uint32Bytes } from './bytes.ts';

test('rows keep their fields and values as the table grows, and a full one starts afresh', () => {
  const table = new AddressTable<number>(4096);
  const keys = Array.from({ length: 3072 }, (_, index) => {
    const text = index % 2 ? `10.0.${index >> 10}.${(index >> 2) & 255}` : `fd00::${index >> 2}`;
    return [parseAddress(text), index & 2 ? -7 : 0] as const;
  });
  for (const [index, key] of keys.entries()) {
    expect(table.find(...key)).toBe(NO_ROW);
    const row = table.add(...key);
    table.words[row + FIRST_FIELD] = index;
    table.setValue(row, index);
  }
  const rows = keys.map((key) => table.find(...key));
  expect(rows.map((row) => [table.words[row + FIRST_FIELD], table.valueAt(row)])).toEqual(
    keys.map((_, index) => [index, index]),
  );
  table.add(parseAddress('192.0.2.1'));
  expect(table.find(...keys[0])).toBe(NO_ROW);
});

test('addresses with the same key are told apart', () => {
  const seen = new Map();
  let twins;
  for (let index = 1; !twins; index++) {
    const address = uint32Bytes(Math.imul(index, 0x9e3779b1)) + uint32Bytes(index).repeat(3);
    if (seen.has(keyOfAddress(address))) twins = [seen.get(keyOfAddress(address)), address];
    seen.set(keyOfAddress(address), address);
  }
  const table = new AddressTable(64);
  table.add(twins[0]);
  expect([table.find(twins[1]), table.find(uint32Bytes(keyOfAddress(twins[0])))]).toEqual([NO_ROW, NO_ROW]);
});

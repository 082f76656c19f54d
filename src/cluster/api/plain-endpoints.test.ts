import fc from 'fast-check';
import { expect, test } from 'vitest';
import { descriptorOf, slim } from '../kinds.ts';
import { PlainEndpoints } from './plain-endpoints.ts';
import { ProtobufReader } from './protobuf.ts';

const { schema } = descriptorOf('endpointslices');
const ITEM_BY_ITEM = { ...schema, 2: schema[2].slice(0, 2) };

function field(number, ...parts) {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = body;
  return Buffer.concat([
    Buffer.from([(number << 3) | 2, ...(length < 128 ? [length] : [length | 128, length >> 7])]),
    body,
  ]);
}

const optional = (number, text) => (text === undefined ? [] : field(number, text));
const flag = (number, value) => (value === undefined ? [] : [number << 3, Number(value)]);

function encode(endpoints) {
  const label = field(11, field(1, 'kubernetes.io/service-name'), field(2, 'web'));
  const encoded = endpoints.map(({ addresses, ready, terminating, hostname, pod, zone }) =>
    field(
      2,
      ...addresses.map((address) => field(1, address)),
      field(2, flag(1, ready), flag(2, true), flag(3, terminating)),
      optional(3, hostname),
      field(4, field(1, 'Pod'), optional(3, pod), field(4, 'a-uid')),
      field(6, 'node'),
      optional(7, zone),
    ),
  );
  return Buffer.concat([field(1, field(1, 'web-0'), field(3, 'shop'), label), ...encoded, field(4, 'IPv4')]);
}

function slimmed(bytes, bySchema) {
  try {
    return slim('endpointslices', new ProtobufReader(bytes).message(bySchema), { podLabels: false });
  } catch (error) {
    return String(error);
  }
}

function slices(address, name) {
  const [maybeName, maybeFlag] = [name, fc.boolean()].map((value) => fc.option(value, { nil: undefined }));
  const names = { hostname: maybeName, pod: maybeName, zone: maybeName };
  const endpoint = fc.record({ addresses: address, ready: maybeFlag, terminating: maybeFlag, ...names });
  return fc.array(endpoint, { minLength: 1, maxLength: 3 }).map(encode);
}

const plainName = fc.stringMatching(/^[a-z0-9][a-z0-9-]{0,61}[a-z0-9]$/, { size: 'max' });
const plainSlices = slices(fc.tuple(fc.ipV4()), plainName);
const SEEDED = { seed: 1, numRuns: 300 };

test("a controller's endpoints are packed at once, to what they are item by item", () => {
  fc.assert(
    fc.property(plainSlices, (bytes) => {
      expect(new ProtobufReader(bytes).message(schema).endpoints).toBeInstanceOf(PlainEndpoints);
      expect(slimmed(bytes, schema)).toEqual({ ...slimmed(bytes, ITEM_BY_ITEM), service: 'web' });
    }),
    SEEDED,
  );
});

test('odd or damaged ones give just what they give item by item', () => {
  const oddAddress = fc.oneof(fc.ipV4(), fc.ipV6(), fc.stringMatching(/^([0-3]{0,3}\.){2,4}[0-3]{0,3}$/));
  const oddName = fc.oneof(
    { weight: 6, arbitrary: plainName },
    fc.stringMatching(/^[aZ._é-]{0,3}$/),
    fc.constantFrom(63, 64, 253, 254).map((length) => 'a'.repeat(length)),
  );
  const damaged = fc.tuple(plainSlices, fc.nat(), fc.nat(255)).map(([bytes, at, octet]) => {
    const copy = Buffer.from(bytes);
    copy[at % copy.length] = octet;
    return copy;
  });
  fc.assert(
    fc.property(fc.oneof(slices(fc.array(oddAddress, { maxLength: 2 }), oddName), damaged), (bytes) => {
      expect(slimmed(bytes, schema)).toEqual(slimmed(bytes, ITEM_BY_ITEM));
    }),
    { ...SEEDED, numRuns: 3000 },
  );
});

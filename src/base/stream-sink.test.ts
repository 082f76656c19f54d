import { PassThrough } from 'node:stream';
import { describe, expect, it } from 'vitest';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import { StreamSink } from './stream-sink.ts';

function open(format) {
  const clock = new ManualClock();
  const runtime = testRuntime(clock);
  const stream = new PassThrough();
  return { clock, runtime, stream, sink: new StreamSink(stream, format, clock, runtime.metrics) };
}

describe('the log', () => {
  const hostile = 'a\nb\x1b[2J\x9b\u202e é';

  it('keeps each message on its line, with nothing that steers a terminal', async () => {
    const { clock, stream, sink } = open('text');
    sink.write('ERROR', 'plugin/x', hostile);
    await clock.advance(5);
    expect(stream.read().toString()).toBe('[ERROR] plugin/x: a\\nb\\u001b[2J\\u009b\\u202e é\n');
  });

  it('gives the same text back from JSON', async () => {
    const { clock, stream, sink } = open('json');
    sink.write('INFO', 'plugin/x', hostile);
    await clock.advance(5);
    expect(JSON.parse(stream.read())).toEqual({
      time: '2030-01-01T00:00:00.000Z',
      level: 'INFO',
      plugin: 'x',
      msg: hostile,
    });
  });

  it('drops and counts what nobody reads, keeping room for errors', () => {
    const { runtime, stream, sink } = open('text');
    const dropped = () => runtime.metric('truename_log_lines_dropped_total');
    for (let line = 0; line < 100_000; line++) sink.write('INFO', '', 'x'.repeat(100));
    expect(stream.writableLength).toBeLessThan(2 << 20);
    const before = dropped();
    sink.write('ERROR', '', 'still heard');
    expect([before > 75_000, dropped()]).toEqual([true, before]);
  });
});

// The program of a worker thread. An error that reaches the top ends it, and the main thread starts another.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { type Clock, systemClock } from '../../base/clock.ts';
import { Metrics } from '../../base/metrics.ts';
import { BlockingPoll } from '../../platform/blocking-poll.ts';
import { type Libc, loadLibc } from '../../platform/libc.ts';
import { BatchedUdpSocket } from '../../transport/batched-udp.ts';
import { type Receiver, unsentReplies } from '../../transport/channel.ts';
import { type FromWorker, processTime, Signal, type ToWorker, type WorkerSetup } from './protocol.ts';
import { Repeater } from './repeater.ts';

const setup: WorkerSetup = workerData;
const port = parentPort as MessagePort;
const report = (message: FromWorker): void => port.postMessage(message);

const calls = loadLibc();
if (typeof calls === 'string') throw new Error(calls);
const poll = new BlockingPoll(calls);
const libc: Libc = { ...calls, whenReadable: (descriptor, action) => poll.whenReadable(descriptor, action) };

// Read in this order, a pause between the two makes entries expire early here, never late.
const ownTime = systemClock.now();
const offset = processTime() + setup.clockOffset - ownTime;
const clock: Clock = { ...systemClock, now: () => systemClock.now() + offset };
const runtime = { clock, metrics: new Metrics() };
const unsent = unsentReplies(runtime);
const sockets = new Map<number, BatchedUdpSocket>();
const repeater = new Repeater(setup, clock, () => {
  if (Atomics.exchange(setup.signals, Signal.WAKING, 1) === 0) report({ kind: 'wake' });
});

port.on('message', (order: ToWorker) => {
  Atomics.add(setup.signals, Signal.UNSENT_REPLIES, unsent.value);
  unsent.value = 0;
  // In a worker, this ends only the thread.
  if (order.kind === 'stop') process.exit();
  if (order.kind === 'ping') {
    repeater.tidy();
    report({ kind: 'pong' });
    return;
  }
  const { socketId } = order;
  if (order.kind === 'share') {
    const receiver: Receiver = {
      receive: (bytes, start, end, _channel, now) =>
        repeater.respond(socketId, socket, bytes, start, end, now),
    };
    const socket: BatchedUdpSocket = new BatchedUdpSocket(
      libc,
      order.binding,
      receiver,
      runtime,
      order.descriptor,
    );
    sockets.set(socketId, socket);
    report({ kind: 'reading', socketId });
  } else {
    sockets.get(socketId)?.pause();
    sockets.delete(socketId);
    report({ kind: 'returned', socketId });
  }
});

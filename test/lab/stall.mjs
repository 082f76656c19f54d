// Preloaded with --import, it makes SIGURG hang the event loop for good.
process.on('SIGURG', () => {
  const never = new Int32Array(new SharedArrayBuffer(4));
  Atomics.wait(never, 0, 0);
});

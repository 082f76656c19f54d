// Preloaded with --import, it makes SIGURG spin the event loop for good.
process.on('SIGURG', () => {
  for (;;);
});

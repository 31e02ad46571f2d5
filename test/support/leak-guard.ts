const EXIT_PATIENCE_MS = 15_000;

/** Something left open fails the run. Mocha alone would wait for ever, and its --exit would hide the leak. */
export function mochaGlobalTeardown(): void {
  setTimeout(() => {
    console.error(`The tests have ended, but left these open: ${process.getActiveResourcesInfo().join(', ')}`);
    // Mocha sets the exit code in a listener of its own.
    process.on('exit', () => (process.exitCode = 1));
    process.exit();
  }, EXIT_PATIENCE_MS).unref();
}

import type { Fault } from './storm.js';

const slowDisk: Fault = (storm) => {
  const { host, disk } = storm.anyBookie();
  disk.slowUntilMs = storm.until(`the disk of ${host} is slow`, 500);
};

const failSync: Fault = (storm) => {
  const { host, disk } = storm.anyBookie();
  disk.syncsToFailure = storm.random.between(0, 12);
  storm.world.trace(`FAULT a sync will fail on ${host}`);
};

export const DISK_FAULTS = [slowDisk, failSync];

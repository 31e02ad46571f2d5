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

const fillDisks: Fault = (storm) => {
  const { cluster, random } = storm;
  for (const { host, disk } of cluster.bookies.filter(() => random.chance(0.5))) {
    const freeBytes = random.pick([0, 2000, random.between(0, 400_000), random.between(0, 400_000)]);
    disk.fill(freeBytes, storm.until(`the disk of ${host} has ${freeBytes} bytes free`, 1500));
  }
};

const drain: Fault = (storm) => {
  const { host, service } = storm.anyBookie();
  if (!service) return;
  storm.world.trace(`FAULT ${host} is to be drained, and no other`);
  storm.cluster.stopDraining();
  storm.cluster.drain(service.id);
};

export const DISK_FAULTS = [slowDisk, failSync, fillDisks, drain];

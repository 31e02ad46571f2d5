import assert from 'node:assert/strict';
import { etcdCommand, etcdOnPath, isEtcdHealthy } from '../../cli/local/etcd.js';
import { LOOPBACK, PortClaim } from '../../cli/local/ports.js';
import { startChild } from './child.js';
import { CONTAINER_PORT, etcdBinary, isDockerRunning, startEtcdContainer } from './etcd-sources.js';
import { eventually } from './eventually.js';
import { temporaryFolder } from './folders.js';

export interface TestEtcd {
  /** Such as `http://127.0.0.1:2379`. */
  readonly endpoint: string;
  stop(): Promise<void>;
}

async function startInDocker(): Promise<TestEtcd> {
  const container = await startEtcdContainer();
  return {
    endpoint: `http://${container.getHost()}:${container.getMappedPort(CONTAINER_PORT)}`,
    async stop() {
      await container.stop();
    },
  };
}

async function startAsProcess(binary: string): Promise<TestEtcd> {
  const ports = new PortClaim();
  try {
    const port = await ports.take();
    const endpoint = `http://${LOOPBACK}:${port}`;
    const [command = '', ...args] = etcdCommand(binary, temporaryFolder(), {
      clientPort: port,
      peerPort: await ports.take(),
    });
    const child = startChild(command, args);
    await eventually(async () => {
      assert(!child.isRunning || (await isEtcdHealthy(endpoint)), `etcd is not healthy: ${child.stderr}`);
    });
    assert(child.isRunning, `etcd ended: ${child.stderr}`);
    return {
      endpoint,
      async stop() {
        await child.stop();
      },
    };
  } finally {
    ports.release();
  }
}

/** A real, empty etcd. */
export async function startEtcd(): Promise<TestEtcd> {
  if (!etcdOnPath() && (await isDockerRunning())) return startInDocker();
  return startAsProcess(await etcdBinary());
}

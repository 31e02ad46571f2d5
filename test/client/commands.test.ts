import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { assertRefused } from '../cli/refusal.js';
import { eventually } from '../support/eventually.js';
import { MAIN, runGeminga, startGeminga } from '../support/geminga.js';
import { ScriptedBroker } from './scripted-broker.js';
import { useStandalone } from './use-standalone.js';

/** For the tests that need the command's pipes. */
function startPiped(args: string[]) {
  const child = spawn(process.execPath, [MAIN, ...args], { timeout: 50_000, killSignal: 'SIGKILL' });
  child.stdin.on('error', () => undefined);
  const ended = Promise.all([once(child, 'close'), text(child.stderr)]);
  return { child, outcome: ended.then(([, stderr]) => ({ status: child.exitCode, stderr })) };
}

describe('geminga produce and consume', () => {
  const setUpRegion = useStandalone();
  const setUp = () => {
    const region = setUpRegion();
    const args = (command: string, ...rest: string[]) => [command, region.topic, '--url', region.serviceUrl, ...rest];
    return { ...region, args };
  };

  it('carry the arguments, with a key and properties, and leave no subscription', async () => {
    const { args, topic, admin } = setUp();
    const produced = await runGeminga(
      args('produce', 'a b', 'é\n', '--key', 'k', '--property', 'x=1=2', '--property', 'y='),
    );
    assert.deepEqual(produced, { status: 0, stdout: `Sent 2 messages to ${topic}\n`, stderr: '' });
    const { stdout } = await runGeminga(args('consume', '--count', '2', '--json'));
    const printed = stdout
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line) as Record<string, unknown>);
    assert.deepEqual(
      printed.map(({ data, key, properties }) => [data, key, properties]),
      ['a b', 'é\n'].map((data) => [data, 'k', { x: '1=2', y: '' }]),
    );
    assert.deepEqual(await admin('GET', 'subscriptions'), []);
  });

  it('carry standard input, and a subscription goes on where the last run stopped', async () => {
    const { args, topic } = setUp();
    const { child } = startPiped(args('produce'));
    child.stdin.end('\ufeffone\r\ntwo\r\n\r\nfour');
    assert.equal(await text(child.stdout), `Sent 4 messages to ${topic}\n`);
    const consume = async (...rest: string[]) =>
      (await runGeminga(args('consume', '--subscription', 's', ...rest))).stdout;
    assert.equal(await consume('--count', '1'), 'one\n');
    assert.equal(await consume('--count', '3', '--type', 'Shared'), 'two\n\nfour\n');
    assert.equal(await consume('--count', '1', '--from', '2020-01-01T00:00:00Z'), 'one\n');
  });

  it('carry an ordering key and a delay', async () => {
    const { args } = setUp();
    await runGeminga(args('produce', 'm', '--ordering-key', 'o', '--delay', '1ms'));
    const { stdout } = await runGeminga(
      args('consume', '--subscription', 's', '--type', 'Key_Shared', '--count', '1', '--json'),
    );
    assert.match(stdout, /"orderingKey":"o","data":"m"/);
  });

  it('show bytes that are not text as base64 in JSON', async () => {
    const { args, client, topic } = setUp();
    await (await client.createProducer({ topic })).send({ data: Buffer.from([0xff]) });
    assert.match((await runGeminga(args('consume', '--count', '1', '--json'))).stdout, /"dataBase64":"\/w=="/);
  });

  it('stop at a line that is too long, though the input is still open, and say how much was sent', async () => {
    const { child, outcome } = startPiped(setUp().args('produce'));
    child.stdin.write(`short\n${'x'.repeat(6 << 20)}`);
    const stderr = 'error: line 2 is over the limit of 5242880 bytes; 1 message confirmed as sent\n';
    assert.deepEqual(await outcome, { status: 1, stderr });
  });

  it('end cleanly on SIGINT, with what was printed acknowledged', async () => {
    const { args, client, topic } = setUp();
    const producer = await client.createProducer({ topic });
    await producer.send({ data: 'printed' });
    const child = startGeminga(args('consume', '--subscription', 's'));
    await eventually(() => {
      assert.equal(child.stdout, 'printed\n');
    });
    assert.deepEqual([await child.stop('SIGINT'), child.stderr], [0, '']);
    await producer.send({ data: 'next' });
    const consumer = await client.subscribe({ topic, subscription: 's' });
    assert.equal((await consumer.receive()).data.toString(), 'next');
  });

  it('end cleanly on a closed pipe, without acknowledging the line that was not written', async () => {
    const { args, client, topic } = setUp();
    const producer = await client.createProducer({ topic });
    await producer.send({ data: 'printed' });
    const { child, outcome } = startPiped(args('consume', '--subscription', 's'));
    await once(child.stdout, 'data');
    await once(child.stdout.destroy(), 'close');
    await producer.send({ data: 'unwritten' });
    assert.deepEqual(await outcome, { status: 0, stderr: '' });
    const consumer = await client.subscribe({ topic, subscription: 's' });
    assert.equal((await consumer.receive()).data.toString(), 'unwritten');
  });

  it('give one line for each mistake', async () => {
    const { args, serviceUrl } = setUp();
    const gone = await new ScriptedBroker().start();
    gone.stop();
    const cases: [string[], RegExp][] = [
      [['produce', 't', 'm', '--url', gone.url], /nothing is listening/],
      [['consume', 'a/b', '--url', serviceUrl], /is not of the form/],
      [args('produce', '--property', 'x'), /name=value/],
      [args('produce', '--delay', '5'), /ms, s, m, h or d/],
      [args('produce', '--tls-ca', 'no-such.pem'), /ENOENT/],
      [args('consume', '--from', '2026-02-30'), /earliest, latest or a time/],
      [args('consume', '--count', '0'), /whole number/],
      [args('consume', '--type', 'Shared'), /needs --subscription/],
    ];
    for (const [command, expected] of cases) assertRefused(await runGeminga(command), expected);
  });
});

"""Runs the TypeScript client's suites against the session's cluster, and passes messages between it and Python."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pulsar
import pytest
from harness import receive

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(__file__).resolve().parent / "typescript"
LARGE = bytes(range(251)) * 50_000


@pytest.fixture
def node(one_region):
    def run(*arguments, given=None):
        region = one_region.region("east")
        urls = {"SERVICE_URL": region["serviceUrl"], "ADMIN_URL": region["adminUrl"]}
        done = subprocess.run(
            ["node", *arguments], cwd=ROOT, env=os.environ | urls, input=given, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def peer(node):
    return lambda **task: json.loads(node("--import=tsx/esm", FOLDER / "peer.ts", given=json.dumps(task)))


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize("suite", sorted(path.name for path in FOLDER.glob("*.suite.ts")))
def test_the_typescript_suite(node, suite):
    node("node_modules/mocha/bin/mocha.js", FOLDER / suite)


def test_python_reads_what_typescript_sends(client, peer, topic):
    consumer = client.subscribe(topic, "s")
    fields = {"key": "ключ", "orderingKey": "order", "properties": {"a": "é"}, "eventTime": 1234}
    batch = [{"data": encoded(b"ab" * 100), **fields}] * 3
    producers = [{"options": {"compression": codec}, "messages": batch} for codec in ["none", "zlib", "snappy"]]
    peer(topic=topic, send=[*producers, {"options": {"chunking": True}, "messages": [{"data": encoded(LARGE)}]}])
    *batched, large = receive(consumer, 10)
    assert [message.message_id().batch_index() for message in batched] == [0, 1, 2] * 3
    for message in batched:
        seen = message.data(), message.partition_key(), message.ordering_key(), message.properties()
        assert (*seen, message.event_timestamp()) == (b"ab" * 100, "ключ", "order", {"a": "é"}, 1234)
    assert large.data() == LARGE


def test_typescript_reads_what_python_sends(client, peer, topic):
    codecs = [getattr(pulsar.CompressionType, name) for name in ["NONE", "LZ4", "ZLib", "ZSTD", "SNAPPY"]]
    for codec in codecs:
        producer = client.create_producer(topic, compression_type=codec, batching_enabled=True)
        for _ in range(2):
            fields = {"partition_key": "ключ", "ordering_key": "order", "properties": {"a": "é"}}
            producer.send_async(b"ab" * 100, None, event_timestamp=1234, **fields)
        producer.flush()
    client.create_producer(topic, chunking_enabled=True).send(LARGE)
    *batched, large = peer(topic=topic, receive=11)
    expected = {"key": "ключ", "orderingKey": "order", "properties": {"a": "é"}, "eventTime": 1234}
    assert batched == [{"data": encoded(b"ab" * 100), **expected}] * 10
    assert large["data"] == encoded(LARGE)


def test_typescript_reads_a_topic_with_a_schema_as_bytes(client, peer, topic):
    client.create_producer(topic, schema=pulsar.schema.StringSchema()).send("téxt")
    assert peer(topic=topic, receive=1)[0]["data"] == encoded("téxt".encode())

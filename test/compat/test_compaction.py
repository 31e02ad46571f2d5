import os
import signal

import pulsar
import pytest

from harness import RECEIVE_TIMEOUT_MS, Admin, connect, eventually, http, path_of, read_available, receive

COMPRESSIONS = ["NONE", "LZ4", "ZLib", "ZSTD", "SNAPPY"]


def await_success(admin, topic):
    def has_succeeded():
        assert admin.get(f"{path_of(topic)}/compaction") == {"status": "SUCCESS", "lastError": ""}

    eventually(has_succeeded)


def compact(admin, topic):
    admin.put(f"{path_of(topic)}/compaction")
    await_success(admin, topic)


def send(producer, pairs):
    return [producer.send(value, partition_key=key) for key, value in pairs]


def batching(client, topic, **options):
    limits = {"batching_max_publish_delay_ms": 600_000, "block_if_queue_full": True}
    return client.create_producer(topic, batching_enabled=True, **limits, **options)


def send_batched(producer, pairs):
    for key, value in pairs:
        producer.send_async(value, None, partition_key=key)
    producer.flush()


def pairs_of(messages):
    """This client shows a batch's removed members, as messages with no key and no value."""
    return [(message.partition_key(), message.data()) for message in messages if message.partition_key() or message.data()]


def compacted_reader(client, topic, start=pulsar.MessageId.earliest, **options):
    return client.create_reader(topic, start, is_read_compacted=True, **options)


def read_compacted(client, topic, **options):
    reader = compacted_reader(client, topic, **options)
    messages = read_available(reader)
    reader.close()
    return messages


def compacted_entries(admin, topic):
    return admin.get(f"{path_of(topic)}/internalStats")["compactedLedger"]["entries"]


def test_a_compacted_reader_gets_each_last_value_under_its_own_id_and_then_the_newer_log(client, admin, topic):
    producer = client.create_producer(topic)
    ids = send(producer, [("a", b"1"), ("b", b"1"), (None, b"keyless"), ("c", b"1"), ("a", b"2"), ("b", b"")])
    assert admin.get(f"{path_of(topic)}/compaction")["status"] == "NOT_RUN"
    assert compacted_entries(admin, topic) == -1
    compact(admin, topic)

    survivors = read_compacted(client, topic)
    assert pairs_of(survivors) == [("c", b"1"), ("a", b"2")]
    assert [message.message_id() for message in survivors] == ids[3:5]
    assert admin.stats(topic)["compaction"]["lastCompactionSucceedTimestamp"] > 0
    assert len(read_available(client.create_reader(topic, pulsar.MessageId.earliest))) == 6

    send(producer, [("c", b"2"), ("c", b"3")])
    admin.unload(topic)
    assert pairs_of(read_compacted(client, topic)) == [("c", b"1"), ("a", b"2"), ("c", b"2"), ("c", b"3")]
    compact(admin, topic)
    assert pairs_of(read_compacted(client, topic)) == [("a", b"2"), ("c", b"3")]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_batch_keeps_its_survivors_in_their_places(client, admin, topic, compression):
    producer = batching(client, topic, compression_type=getattr(pulsar.CompressionType, compression))
    value = b"value" * 1000
    send_batched(producer, [("a", b"old"), ("b", value), ("gone", value), ("a", value), ("c", b"old"), ("gone", b"")])
    send_batched(producer, [("c", b"older")])
    send_batched(producer, [("d", b"old"), ("c", b"new"), ("d", b"")])
    compact(admin, topic)

    messages = read_compacted(client, topic)
    assert pairs_of(messages) == [("b", value), ("a", value), ("c", b"new")]
    assert [message.message_id().batch_index() for message in messages if message.data()] == [1, 3, 1]
    assert compacted_entries(admin, topic) == 2


def test_nothing_is_available_once_every_key_is_deleted(client, admin, topic):
    producer = client.create_producer(topic)
    send(producer, [("a", b"1"), ("a", b"")])
    compact(admin, topic)
    reader = compacted_reader(client, topic)
    assert not reader.has_message_available()
    send(producer, [("b", b"1")])
    assert pairs_of(read_available(reader)) == [("b", b"1")]


def test_a_subscription_reads_compacted_only_while_its_consumer_asks(client, admin, topic):
    client.subscribe(topic, "sub").close()
    send(client.create_producer(topic), [("a", b"1"), ("a", b"2"), ("b", b"1")])
    compact(admin, topic)
    for is_compacted, expected in [(True, [b"2", b"1"]), (False, [b"1", b"2", b"1"])]:
        consumer = client.subscribe(topic, "sub", is_read_compacted=is_compacted)
        assert [message.data() for message in receive(consumer, len(expected))] == expected
        consumer.close()
    with pytest.raises(pulsar.PulsarException):
        client.subscribe(topic, "shared", consumer_type=pulsar.ConsumerType.Shared, is_read_compacted=True)


def test_a_table_view_loads_a_partitioned_topic_and_follows_it(client, admin, topic):
    admin.put(f"{path_of(topic)}/partitions", 3)
    producer = batching(client, topic)
    send_batched(producer, [(f"key-{index % 20}", b"%d" % index) for index in range(200)] + [("key-0", b"")])
    admin.put(f"{path_of(topic)}/compaction")
    for index in range(3):
        await_success(admin, f"{topic}-partition-{index}")

    table = client.create_table_view(topic)
    assert len(table) == 19
    assert [table.get(f"key-{index}") for index in (0, 1, 19)] == [None, b"181", b"199"]
    send_batched(producer, [("key-1", b""), ("key-2", b"later")])

    def has_followed():
        assert [table.get("key-1"), table.get("key-2")] == [None, b"later"]

    eventually(has_followed)
    table.close()


def test_a_topic_is_compacted_once_it_passes_the_threshold(client, admin, namespace):
    topic = f"persistent://{namespace}/table"
    admin.put(f"namespaces/{namespace}/compactionThreshold", 1)
    send_batched(batching(client, topic), [("a", b"1"), ("a", b"2")])
    await_success(admin, topic)
    assert pairs_of(read_compacted(client, topic)) == [("a", b"2")]


@pytest.mark.ours("Pulsar keeps one version")
def test_a_policy_keeps_the_last_versions_of_each_key(client, admin, namespace):
    topic = f"persistent://{namespace}/table"
    producer = client.create_producer(topic)
    send(producer, [("a", b"1"), ("b", b"1"), ("a", b"2"), ("b", b""), ("a", b"3"), ("b", b"2"), ("a", b"4")])
    # Another broker would hear of the policy a moment later.
    owner = Admin(http.get(f"{admin.url}/lookup/v2/topic/{path_of(topic)}").json()["httpUrl"])
    for versions, expected in [(3, [b"2", b"3", b"2", b"4"]), (1, [b"2", b"4"])]:
        owner.post(f"namespaces/{namespace}/compactionVersions", versions)
        compact(admin, topic)
        assert [message.data() for message in read_compacted(client, topic)] == expected


@pytest.mark.ours("Pulsar keeps only the last chunk")
def test_a_chunked_value_survives_whole(client, admin, topic):
    values = [os.urandom(6 << 20) for _ in range(2)]
    send(client.create_producer(topic, chunking_enabled=True), [("a", value) for value in values])
    compact(admin, topic)
    assert compacted_entries(admin, topic) == 2
    assert compacted_reader(client, topic).read_next(RECEIVE_TIMEOUT_MS).data() == values[1]


@pytest.mark.ours("Pulsar drops a tombstone whoever still needs it")
@pytest.mark.parametrize("reconnects", [False, True])
def test_a_reader_that_has_seen_a_key_gets_its_tombstone_from_a_later_view(client, admin, topic, reconnects):
    producer = client.create_producer(topic)
    send(producer, [("seen", b"1")] + [(f"key-{index}", b"1") for index in range(10)])
    compact(admin, topic)
    reader = compacted_reader(client, topic, receiver_queue_size=1)
    assert reader.read_next(RECEIVE_TIMEOUT_MS).partition_key() == "seen"
    send(producer, [("seen", b"")])
    compact(admin, topic)
    compact(admin, topic)
    if reconnects:
        admin.unload(topic)
    rest = [reader.read_next(RECEIVE_TIMEOUT_MS) for _ in range(11)]
    assert pairs_of(rest)[-2:] == [("key-9", b"1"), ("seen", b"")]


@pytest.fixture
def trimmed_topic(client, admin, namespace):
    topic = f"persistent://{namespace}/table"
    producer = client.create_producer(topic)
    send(producer, [("a", b"1"), ("b", b"1"), ("a", b"2")])
    producer.close()
    compact(admin, topic)
    admin.post(f"namespaces/{namespace}/retention", {"retentionTimeInMinutes": 0, "retentionSizeInMB": 0})

    def is_trimmed():
        admin.unload(topic)
        admin.post(f"{path_of(topic)}/trim")
        assert admin.get(f"{path_of(topic)}/internalStats")["numberOfEntries"] == 0

    eventually(is_trimmed)
    return topic


def test_survivors_outlive_retention(client, trimmed_topic):
    assert pairs_of(read_compacted(client, trimmed_topic)) == [("b", b"1"), ("a", b"2")]


@pytest.mark.ours("a seek by time in Pulsar passes over what has been trimmed")
def test_a_seek_by_time_finds_the_survivors_of_a_trimmed_log(client, trimmed_topic):
    reader = compacted_reader(client, trimmed_topic)
    reader.seek(1)
    assert pairs_of(read_available(reader)) == [("b", b"1"), ("a", b"2")]


def test_a_broker_that_is_killed_in_a_run_leaves_the_previous_view(lone_region, topic):
    admin = lone_region.admin("east")
    client = connect(lone_region.region("east")["serviceUrl"])
    producer = batching(client, topic)
    send_batched(producer, [("a", b"1"), ("a", b"2")])
    compact(admin, topic)
    first_view = admin.get(f"{path_of(topic)}/internalStats")["compactedLedger"]
    send_batched(producer, [(f"key-{index % 1000}", b"%d" % index) for index in range(3000)])
    producer.close()

    # With the bookies stopped, the run cannot end.
    brokers, bookies = (lone_region.processes("east", role) for role in ("broker", "bookie"))
    for bookie in bookies:
        os.kill(bookie["pid"], signal.SIGSTOP)
    try:
        admin.put(f"{path_of(topic)}/compaction")
        assert admin.request("PUT", f"{path_of(topic)}/compaction").status_code == 409
        assert admin.get(f"{path_of(topic)}/compaction")["status"] == "RUNNING"
        lone_region.kill(brokers)
    finally:
        for bookie in bookies:
            os.kill(bookie["pid"], signal.SIGCONT)
    lone_region.restart(brokers)

    def has_first_view():
        assert admin.get(f"{path_of(topic)}/internalStats")["compactedLedger"] == first_view

    eventually(has_first_view)
    assert len(pairs_of(read_compacted(client, topic))) == 3001
    compact(admin, topic)
    expected = [("a", b"2")] + [(f"key-{index % 1000}", b"%d" % index) for index in range(2000, 3000)]
    assert pairs_of(read_compacted(client, topic)) == expected
    client.close()

import time

import pulsar
import pytest
from harness import RECEIVE_TIMEOUT_MS, data_of, eventually, read_available, receive, send_all

EARLIEST = pulsar.InitialPosition.Earliest
PAYLOADS = [b"%d" % number for number in range(20)]


def fill(client, topic, batched=False):
    producer = client.create_producer(
        topic, batching_enabled=batched, batching_max_messages=5, batching_max_publish_delay_ms=60_000
    )
    return send_all(producer, PAYLOADS)


def next_millisecond():
    """Later than everything so far, and no later than anything from now on."""
    time_ms = time.time_ns() // 1_000_000 + 1

    def has_come():
        assert time.time_ns() // 1_000_000 >= time_ms

    eventually(has_come)
    return time_ms


def fill_around_a_time(client, topic):
    producer = client.create_producer(topic)
    send_all(producer, PAYLOADS[:12])
    time_ms = next_millisecond()
    send_all(producer, PAYLOADS[12:])
    return time_ms


@pytest.mark.parametrize("start", ["earliest", "latest"])
def test_a_reader_of_an_empty_topic_has_nothing_until_a_message_is_sent(client, topic, start):
    reader = client.create_reader(topic, getattr(pulsar.MessageId, start))
    assert not reader.has_message_available()
    client.create_producer(topic).send(b"first")
    assert reader.read_next(RECEIVE_TIMEOUT_MS).data() == b"first"
    assert not reader.has_message_available()


@pytest.mark.parametrize("batched", [False, True], ids=["single", "batched"])
def test_a_reader_from_the_start_reads_to_the_end_across_ledgers(client, admin, topic, batched):
    fill(client, topic, batched)
    admin.unload(topic)
    fill(client, topic, batched)
    admin.unload(topic)
    assert data_of(read_available(client.create_reader(topic, pulsar.MessageId.earliest))) == PAYLOADS * 2


def test_a_reader_from_the_end_reads_only_what_comes_later(client, topic):
    fill(client, topic)
    reader = client.create_reader(topic, pulsar.MessageId.latest)
    assert not reader.has_message_available()
    client.create_producer(topic).send(b"later")
    assert reader.read_next(RECEIVE_TIMEOUT_MS).data() == b"later"


@pytest.mark.parametrize("inclusive", [False, True], ids=["after", "at"])
@pytest.mark.parametrize("batched", [False, True], ids=["single", "batched"])
def test_a_reader_starts_from_an_id(client, topic, batched, inclusive):
    ids = fill(client, topic, batched)
    reader = client.create_reader(topic, ids[7], start_message_id_inclusive=inclusive)
    assert data_of(read_available(reader)) == PAYLOADS[7 if inclusive else 8 :]


def test_a_reader_keeps_its_place_through_an_unload_and_leaves_no_subscription(client, admin, topic):
    fill(client, topic)
    reader = client.create_reader(topic, pulsar.MessageId.earliest, receiver_queue_size=2)
    first = [reader.read_next(RECEIVE_TIMEOUT_MS) for _ in range(8)]
    admin.unload(topic)
    assert data_of(first + [reader.read_next(RECEIVE_TIMEOUT_MS) for _ in range(12)]) == PAYLOADS
    reader.close()
    admin.unload(topic)
    assert admin.stats(topic)["subscriptions"] == {}


def test_a_reader_seeks_by_id(client, topic):
    ids = fill(client, topic)
    reader = client.create_reader(topic, pulsar.MessageId.earliest, start_message_id_inclusive=True)
    read_available(reader)
    reader.seek(ids[5])
    assert data_of(read_available(reader)) == PAYLOADS[5:]


def test_a_reader_seeks_by_time(client, topic):
    time_ms = fill_around_a_time(client, topic)
    reader = client.create_reader(topic, pulsar.MessageId.earliest)
    reader.seek(time_ms)
    assert data_of(read_available(reader)) == PAYLOADS[12:]
    reader.seek(1)
    assert data_of(read_available(reader)) == PAYLOADS
    reader.seek(next_millisecond())
    assert not reader.has_message_available()


@pytest.mark.parametrize("kind", ["Exclusive", "Shared"])
def test_a_seek_by_id_brings_acknowledged_messages_back(client, admin, topic, kind):
    ids = fill(client, topic)
    kind = getattr(pulsar.ConsumerType, kind)
    consumer = client.subscribe(topic, "s", kind, initial_position=EARLIEST, start_message_id_inclusive=True)
    for message in receive(consumer, 20):
        consumer.acknowledge(message)
    admin.await_backlog(topic, "s", 0)
    consumer.seek(ids[5])
    assert data_of(receive(consumer, 15)) == PAYLOADS[5:]


def test_a_seek_by_time_moves_a_subscription_for_good(client, admin, topic):
    time_ms = fill_around_a_time(client, topic)
    consumer = client.subscribe(topic, "s", initial_position=EARLIEST)
    consumer.seek(time_ms)
    assert data_of(receive(consumer, 8)) == PAYLOADS[12:]
    consumer.close()
    admin.unload(topic)
    assert data_of(receive(client.subscribe(topic, "s", initial_position=EARLIEST), 8)) == PAYLOADS[12:]

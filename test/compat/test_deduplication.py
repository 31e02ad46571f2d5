from contextlib import closing

import pulsar
import pytest
from harness import connect, data_of, eventually, path_of, read_available, send_all


def switch(admin, topic, is_on):
    admin.post(f"namespaces/{'/'.join(topic.split('/')[2:4])}/deduplication", is_on)

    def is_applied():
        assert admin.stats(topic)["deduplicationStatus"] == ("Enabled" if is_on else "Disabled")

    eventually(is_applied)


@pytest.fixture
def topic(admin, namespace):
    name = f"persistent://{namespace}/orders"
    admin.put(path_of(name))
    switch(admin, name, True)
    return name


def stored(client, topic):
    with closing(client.create_reader(topic, pulsar.MessageId.earliest)) as reader:
        return data_of(read_available(reader))


def test_a_send_at_or_below_the_last_sequence_id_gets_a_receipt_and_is_not_stored(client, topic):
    producer = client.create_producer(topic, producer_name="p")
    assert producer.last_sequence_id() == -1
    ids = [producer.send(b"%d" % at, sequence_id=sequence_id) for at, sequence_id in enumerate([1, 5, 5, 3, 6])]

    assert [(id.ledger_id(), id.entry_id()) == (-1, -1) for id in ids] == [False, False, True, True, False]
    assert stored(client, topic) == [b"0", b"1", b"4"]


def test_each_producer_name_has_its_own_sequence(client, topic):
    for name in ["p", "q", "p"]:
        with closing(client.create_producer(topic, producer_name=name)) as producer:
            producer.send(name.encode(), sequence_id=7)
    assert stored(client, topic) == [b"p", b"q"]


def test_a_new_producer_goes_on_from_the_last_sequence_id_even_after_an_unload(client, admin, topic):
    payloads = [b"%d" % number for number in range(30)]
    for start in [0, 10, 20]:
        with closing(client.create_producer(topic, producer_name="p")) as producer:
            assert producer.last_sequence_id() == start - 1
            send_all(producer, payloads[start : start + 10])
        if start > 0:
            admin.unload(topic)
    assert stored(client, topic) == payloads


def test_a_repeated_batch_is_a_duplicate_as_a_whole(client, topic):
    options = {"batching_enabled": True, "batching_max_publish_delay_ms": 60_000}
    with closing(client.create_producer(topic, producer_name="p", **options)) as producer:
        for batch in [[1, 2, 3], [1, 2, 3], [4, 5]]:
            for sequence_id in batch:
                producer.send_async(b"%d" % sequence_id, lambda *_: None, sequence_id=sequence_id)
            producer.flush()
    assert stored(client, topic) == [b"1", b"2", b"3", b"4", b"5"]


def test_a_chunked_message_counts_once(client, topic):
    large = bytes(range(256)) * (24 << 10)
    producer = client.create_producer(topic, producer_name="p", chunking_enabled=True)
    for sequence_id, payload in [(1, large), (1, large[::-1]), (2, b"last")]:
        producer.send(payload, sequence_id=sequence_id)
    assert [payload[:4] for payload in stored(client, topic)] == [large[:4], b"last"]


def test_switching_the_policy_off_forgets_the_sequence_ids(client, admin, topic):
    producer = client.create_producer(topic, producer_name="p")
    producer.send(b"on", sequence_id=9)
    switch(admin, topic, False)
    producer.send(b"off", sequence_id=9)
    switch(admin, topic, True)
    producer.send(b"on again", sequence_id=2)
    producer.send(b"duplicate", sequence_id=2)
    assert stored(client, topic) == [b"on", b"off", b"on again"]


def test_sequence_ids_survive_the_owner_being_killed(lone_region):
    topic = "persistent://public/default/orders"
    admin = lone_region.admin("east")
    admin.put(path_of(topic))
    switch(admin, topic, True)
    with closing(connect(lone_region.region("east")["serviceUrl"])) as client:
        # The first is in a checkpoint, and the second most likely only in the log.
        for name in ["early", "late"]:
            admin.unload(topic)
            with closing(client.create_producer(topic, producer_name=name)) as producer:
                producer.send(name.encode(), sequence_id=41)

        brokers = lone_region.processes("east", "broker")
        lone_region.kill(brokers)
        lone_region.restart(brokers)
        eventually(lambda: admin.stats(topic))

        for name in ["early", "late"]:
            producer = client.create_producer(topic, producer_name=name)
            assert producer.last_sequence_id() == 41
            producer.send(b"duplicate", sequence_id=41)
            producer.send(b"new", sequence_id=42)
        assert stored(client, topic) == [b"early", b"late", b"new", b"new"]

import pulsar
import pytest
from harness import data_of, path_of, read_available, receive, send_all

EARLIEST = pulsar.InitialPosition.Earliest
COMPRESSIONS = ["NONE", "LZ4", "ZLib", "ZSTD", "SNAPPY"]


@pytest.mark.parametrize("batched", [False, True], ids=["single", "batched"])
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_messages_arrive_unchanged_and_in_order(client, topic, compression, batched):
    producer = client.create_producer(
        topic,
        compression_type=getattr(pulsar.CompressionType, compression),
        batching_enabled=batched,
        batching_max_messages=50,
        batching_max_publish_delay_ms=60_000,
    )
    payloads = [b"%d " % number * (1 + number % 40) for number in range(500)]
    ids = send_all(producer, payloads)

    messages = receive(client.subscribe(topic, "s", initial_position=EARLIEST), 500)
    assert data_of(messages) == payloads
    assert [message.message_id().entry_id() for message in messages] == [id.entry_id() for id in ids]
    assert len({id.entry_id() for id in ids}) == (10 if batched else 500)


def test_an_empty_message_is_a_message(client, topic):
    send_all(client.create_producer(topic), [b"", b"full", b""])
    assert data_of(read_available(client.create_reader(topic, pulsar.MessageId.earliest))) == [b"", b"full", b""]


def test_keys_properties_and_times_are_kept(client, topic):
    properties = {"größe": "五", "empty": ""}
    producer = client.create_producer(topic, producer_name="till-7")
    producer.send(bytes(range(256)), properties=properties, partition_key="clé", event_timestamp=1_234_567)

    [message] = read_available(client.create_reader(topic, pulsar.MessageId.earliest))
    assert message.data() == bytes(range(256))
    assert (message.properties(), message.partition_key()) == (properties, "clé")
    assert (message.event_timestamp(), message.producer_name()) == (1_234_567, "till-7")


def test_a_message_near_the_size_limit_is_stored_and_one_above_it_is_refused(client, topic):
    producer = client.create_producer(topic)
    large = bytes(range(256)) * 20_000
    producer.send(large)
    with pytest.raises(pulsar.MessageTooBig):
        producer.send(bytes(6 << 20))
    producer.send(b"small")
    assert data_of(read_available(client.create_reader(topic, pulsar.MessageId.earliest))) == [large, b"small"]


def test_a_producer_name_in_use_is_refused(client, topic):
    first = client.create_producer(topic, producer_name="till")
    with pytest.raises(pulsar.ProducerBusy):
        client.create_producer(topic, producer_name="till")
    first.close()
    client.create_producer(topic, producer_name="till").send(b"again")


def test_a_new_producer_that_reuses_a_name_and_sequence_id_loses_nothing(client, topic):
    for payload in (b"first", b"second"):
        producer = client.create_producer(topic, producer_name="till")
        producer.send(payload, sequence_id=0)
        producer.close()
    assert data_of(read_available(client.create_reader(topic, pulsar.MessageId.earliest))) == [b"first", b"second"]


def test_a_partitioned_topic_uses_every_partition_and_keeps_each_key_in_order(client, admin, topic):
    admin.put(f"{path_of(topic)}/partitions", 4)
    partitions = [f"{topic}-partition-{index}" for index in range(4)]
    assert client.get_topic_partitions(topic) == partitions
    consumer = client.subscribe(topic, "s")
    producer = client.create_producer(topic)
    keys = [f"key-{index}" for index in range(32)]
    payloads = [b"%d" % number for number in range(20)]
    for key in keys:
        send_all(producer, payloads, partition_key=key)

    messages = receive(consumer, len(keys) * len(payloads))
    assert sorted({message.topic_name() for message in messages}) == partitions
    for key in keys:
        assert data_of(message for message in messages if message.partition_key() == key) == payloads


@pytest.mark.ours("without deduplication, Pulsar stores a resend again")
def test_unloading_a_busy_topic_neither_loses_nor_repeats_a_message(client, admin, topic):
    producer = client.create_producer(topic, block_if_queue_full=True, send_timeout_millis=0)
    payloads = [b"%d" % number for number in range(5000)]
    for number, payload in enumerate(payloads[:-1]):
        producer.send_async(payload, lambda _result, _id: None)
        if number % 1000 == 500:
            admin.unload(topic)
    producer.send(payloads[-1])
    assert data_of(read_available(client.create_reader(topic, pulsar.MessageId.earliest))) == payloads

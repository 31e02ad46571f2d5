import uuid

import pulsar
import pytest
from harness import data_of, eventually, path_of, receive


@pytest.fixture
def topic():
    return f"non-persistent://public/default/{uuid.uuid4().hex}"


def subscribe(client, admin, topic, name="s", **options):
    """Returns once the broker has the consumer's permits, since it drops what comes before."""
    consumer_name = uuid.uuid4().hex
    consumer = client.subscribe(topic, name, consumer_name=consumer_name, **options)

    def is_ready():
        consumers = admin.stats(topic)["subscriptions"][name]["consumers"]
        assert any(one["consumerName"] == consumer_name and one["availablePermits"] > 0 for one in consumers)

    eventually(is_ready)
    return consumer


def test_every_subscription_gets_what_is_sent_while_it_is_there_and_nothing_from_before(client, admin, topic):
    producer = client.create_producer(topic)
    producer.send(b"unheard")
    consumers = [subscribe(client, admin, topic, name, initial_position=pulsar.InitialPosition.Earliest) for name in "ab"]
    for payload in (b"1", b"2"):
        producer.send(payload)
    for consumer in consumers:
        assert data_of(receive(consumer, 2)) == [b"1", b"2"]


def test_what_was_not_acknowledged_does_not_come_again(client, admin, topic):
    producer = client.create_producer(topic)
    consumer = subscribe(client, admin, topic)
    producer.send(b"first")
    receive(consumer, 1)
    consumer.close()
    consumer = subscribe(client, admin, topic)
    producer.send(b"second")
    assert data_of(receive(consumer, 1)) == [b"second"]


def test_a_consumer_with_a_full_queue_misses_messages_and_holds_up_no_producer(client, admin, topic):
    producer = client.create_producer(topic)
    consumer = subscribe(client, admin, topic, receiver_queue_size=4)
    witness = subscribe(client, admin, topic, "witness")
    for number in range(20):
        producer.send(b"%d" % number)
    receive(witness, 20)
    assert data_of(receive(consumer, 4)) == [b"0", b"1", b"2", b"3"]

    def is_ready():
        assert admin.stats(topic)["subscriptions"]["s"]["consumers"][0]["availablePermits"] > 0

    eventually(is_ready)
    producer.send(b"later")
    assert data_of(receive(consumer, 1)) == [b"later"]


@pytest.mark.parametrize("kind", [pulsar.ConsumerType.Shared, pulsar.ConsumerType.KeyShared, pulsar.ConsumerType.Failover])
def test_the_consumers_of_one_subscription_get_each_message_once_between_them(client, admin, topic, kind):
    received = []
    listener = lambda consumer, message: received.append((consumer.consumer_name(), message.data()))  # noqa: E731
    for _ in range(2):
        subscribe(client, admin, topic, consumer_type=kind, message_listener=listener)
    producer = client.create_producer(topic)
    for number in range(40):
        producer.send(b"%02d" % number, partition_key=str(number))

    def has_all():
        assert sorted(data for _, data in received) == [b"%02d" % number for number in range(40)]

    eventually(has_all)
    assert len({name for name, _ in received}) == (1 if kind == pulsar.ConsumerType.Failover else 2)


def test_it_is_another_topic_than_the_persistent_one_of_the_same_name(client, admin, namespace):
    passing, kept = (f"{domain}://{namespace}/twin" for domain in ("non-persistent", "persistent"))
    consumers = [subscribe(client, admin, name) for name in (passing, kept)]
    for name in (passing, kept):
        client.create_producer(name).send(name.encode())
    assert [data_of(receive(consumer, 1)) for consumer in consumers] == [[passing.encode()], [kept.encode()]]
    assert admin.get(f"non-persistent/{namespace}") == [passing]
    assert admin.get(f"persistent/{namespace}") == [kept]


def test_it_may_be_partitioned(client, admin, topic):
    admin.put(f"{path_of(topic)}/partitions", 2)
    assert admin.get(f"{path_of(topic)}/partitions")["partitions"] == 2
    consumers = [subscribe(client, admin, f"{topic}-partition-{index}") for index in range(2)]
    producer = client.create_producer(topic)
    for _ in range(2):
        producer.send(b"each")
    assert [data_of(receive(consumer, 1)) for consumer in consumers] == [[b"each"], [b"each"]]


@pytest.mark.ours("the refusals and the count of drops are our own")
def test_it_counts_its_drops_refuses_what_needs_a_log_and_can_be_deleted(client, admin, topic):
    consumer = subscribe(client, admin, topic, receiver_queue_size=2)
    producer = client.create_producer(topic)
    for _ in range(5):
        producer.send(b"x")
    assert admin.stats(topic)["msgDropCounter"] == 3
    with pytest.raises(pulsar.NotAllowedError):
        consumer.seek(pulsar.MessageId.earliest)
    refusal = admin.request("GET", f"{path_of(topic)}/lastMessageId")
    assert (refusal.status_code, "keeps no messages" in refusal.text) == (405, True)
    assert admin.request("DELETE", path_of(topic)).status_code == 412
    consumer.close()
    producer.close()
    admin.call("DELETE", path_of(topic))
    assert admin.request("GET", f"{path_of(topic)}/stats").status_code == 404

import re

import pulsar
import pytest
from harness import data_of, eventually, path_of, read_available, receive, send_all

EARLIEST = pulsar.InitialPosition.Earliest


def partition(topic, index):
    return f"{topic}-partition-{index}"


def send(client, topic, payload):
    producer = client.create_producer(topic)
    producer.send(payload)
    producer.close()


def await_permits(admin, topic):
    """A non-persistent topic drops what it cannot deliver at once."""

    def has_permits():
        assert admin.stats(topic)["subscriptions"]["s"]["consumers"][0]["availablePermits"] > 0

    eventually(has_permits)


def test_added_partitions_have_the_topics_subscriptions_before_their_first_message(client, admin, topic):
    path = path_of(topic)
    admin.put(f"{path}/partitions", 2)
    client.subscribe(topic, "away").close()
    reader = client.create_reader(partition(topic, 0), pulsar.MessageId.earliest)
    admin.post(f"{path}/partitions", 4)
    reader.close()
    assert client.get_topic_partitions(topic) == [partition(topic, index) for index in range(4)]
    for index in range(4):
        assert list(admin.stats(partition(topic, index))["subscriptions"]) == ["away"]
        send(client, partition(topic, index), b"%d" % index)
    assert sorted(data_of(receive(client.subscribe(topic, "away"), 4))) == [b"0", b"1", b"2", b"3"]


def test_partitions_are_only_ever_added_and_only_to_a_partitioned_topic(admin, topic):
    path = path_of(topic)
    admin.put(f"{path}/partitions", 3)
    admin.put(f"{path}-plain")
    answers = [(path, 3, 204), (path, 2, 422), (path, 0, 422), (f"{path}-plain", 2, 409), (f"{path}-missing", 2, 409)]
    assert [
        (name, count, admin.request("POST", f"{name}/partitions", count).status_code) for name, count, _ in answers
    ] == answers
    assert admin.get(f"{path}/partitions")["partitions"] == 3


def test_a_missing_partition_is_created_on_request(admin, namespace):
    topic = f"persistent://{namespace}/t"
    admin.put(f"{path_of(topic)}/partitions", 2)
    admin.call("DELETE", path_of(partition(topic, 1)))
    assert admin.get(f"persistent/{namespace}") == [partition(topic, 0)]
    admin.post(f"{path_of(topic)}/createMissedPartitions")
    assert sorted(admin.get(f"persistent/{namespace}")) == [partition(topic, 0), partition(topic, 1)]
    assert admin.request("POST", f"{path_of(topic)}-missing/createMissedPartitions").status_code == 404


def test_a_consumer_of_several_topics_acknowledges_each_in_its_own(client, admin, topic):
    plain, parted = f"{topic}-plain", f"{topic}-parted"
    admin.put(f"{path_of(parted)}/partitions", 2)
    consumer = client.subscribe([plain, parted], "s")
    names = [plain, partition(parted, 0), partition(parted, 1)]
    for name in names:
        send(client, name, name.encode())
    messages = {message.topic_name(): message for message in receive(consumer, 3)}
    assert {name: message.data().decode() for name, message in messages.items()} == {name: name for name in names}
    for name in names[:2]:
        consumer.acknowledge(messages[name])
    consumer.close()
    assert [admin.stats(name)["subscriptions"]["s"]["msgBacklog"] for name in names] == [0, 0, 1]


def test_a_pattern_subscribes_to_the_topics_that_match_it_and_to_no_other(client, admin, namespace):
    prefix = f"persistent://{namespace}"
    admin.put(f"persistent/{namespace}/orders-eu/partitions", 2)
    matching = [f"{prefix}/orders-us", partition(f"{prefix}/orders-eu", 0), partition(f"{prefix}/orders-eu", 1)]
    for name in [f"{prefix}/old-orders-us", *matching]:
        send(client, name, name.encode())
    consumer = client.subscribe(re.compile(f"{prefix}/orders-.*"), "s", initial_position=EARLIEST)
    assert sorted(data_of(receive(consumer, 3))) == sorted(name.encode() for name in matching)
    assert admin.stats(f"{prefix}/old-orders-us")["subscriptions"] == {}


def test_a_pattern_subscribes_to_non_persistent_topics_alone_if_it_names_them(client, admin, namespace):
    producers = [client.create_producer(f"{domain}://{namespace}/feed") for domain in ("persistent", "non-persistent")]
    pattern = re.compile(f"non-persistent://{namespace}/fe.*")
    consumer = client.subscribe(pattern, "s", regex_subscription_mode=pulsar.RegexSubscriptionMode.NonPersistentOnly)
    await_permits(admin, f"non-persistent://{namespace}/feed")
    for producer in producers:
        producer.send(producer.topic().encode())
    assert data_of(receive(consumer, 1)) == [f"non-persistent://{namespace}/feed".encode()]
    assert admin.stats(f"persistent://{namespace}/feed")["subscriptions"] == {}


@pytest.mark.parametrize("batched", [False, True], ids=["entries", "a batch"])
def test_the_last_message_id_is_that_of_the_last_message(client, admin, topic, batched):
    consumer = client.subscribe(topic, "s")
    assert consumer.get_last_message_id().entry_id() == -1
    producer = client.create_producer(topic, batching_enabled=batched, batching_max_publish_delay_ms=60_000)
    send_all(producer, [b"a", b"b", b"c"])
    parts = lambda id: (id.ledger_id(), id.entry_id(), id.batch_index())
    last = parts(receive(consumer, 3)[-1].message_id())
    assert parts(consumer.get_last_message_id()) == last
    by_admin = admin.get(f"{path_of(topic)}/lastMessageId")
    assert (by_admin["ledgerId"], by_admin["entryId"], by_admin.get("batchIndex", -1)) == last


def test_a_non_durable_subscription_is_listed_while_it_lasts_and_keeps_no_place(client, admin, topic):
    send(client, topic, b"a")
    for _ in range(2):
        reader = client.create_reader(topic, pulsar.MessageId.earliest)
        assert data_of(read_available(reader)) == [b"a"]
        assert [stats["isDurable"] for stats in admin.stats(topic)["subscriptions"].values()] == [False]
        reader.close()

        def is_gone():
            assert admin.stats(topic)["subscriptions"] == {}

        eventually(is_gone)


def test_unsubscribing_from_a_partitioned_topic_leaves_no_partition_subscribed(client, admin, topic):
    admin.put(f"{path_of(topic)}/partitions", 1)
    client.subscribe(topic, "s").close()
    admin.post(f"{path_of(topic)}/partitions", 3)
    client.subscribe(topic, "s").unsubscribe()
    admin.unload(topic)
    assert admin.get(f"{path_of(topic)}/subscriptions") == []


def test_only_the_last_consumer_may_unsubscribe(client, admin, topic):
    first, second = [client.subscribe(topic, "s", consumer_type=pulsar.ConsumerType.Shared) for _ in range(2)]
    with pytest.raises(pulsar.PulsarException):
        first.unsubscribe()
    assert len(admin.stats(topic)["subscriptions"]["s"]["consumers"]) == 2
    second.close()
    first.unsubscribe()
    assert admin.stats(topic)["subscriptions"] == {}

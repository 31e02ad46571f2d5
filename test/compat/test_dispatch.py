import itertools

import pulsar
import pytest
from harness import data_of, eventually, path_of, receive, send_all

FAILOVER = {"consumer_type": pulsar.ConsumerType.Failover}
KEY_SHARED = {"consumer_type": pulsar.ConsumerType.KeyShared}
PAYLOADS = [b"%d" % number for number in range(20)]
KEYS = [f"key-{number}" for number in range(40)]
HASH_MAX = 65535
# Murmur3 of each key, modulo 65,536.
HASHES = {"ant": 64764, "bee": 59696, "cat": 38695, "dog": 2523, "eel": 9834, "fox": 17513, "gnu": 63088, "žába": 49986}


class Team:
    """The consumers of one subscription, which take whatever comes and acknowledge nothing unasked."""

    def __init__(self, client, topic, **options):
        self.subscribe = lambda **more: client.subscribe(topic, "s", **options | more)
        self.consumers = {}
        self.received = {}

    def join(self, name, **options):
        received = self.received[name] = []
        listener = lambda _, message: received.append(message)
        self.consumers[name] = self.subscribe(consumer_name=name, message_listener=listener, **options)

    def leave(self, name):
        self.consumers.pop(name).close()
        del self.received[name]

    def take(self, count):
        """Waits for so many messages in all, and returns them by consumer."""

        def have_come():
            assert sum(map(len, self.received.values())) >= count

        eventually(have_come)
        return {name: [messages.pop(0) for _ in range(len(messages))] for name, messages in self.received.items()}

    def acknowledge(self, taken):
        for name, messages in taken.items():
            for message in messages:
                self.consumers[name].acknowledge(message)


def send_round(producer, number, keys=KEYS):
    for key in keys:
        producer.send(b"%d" % number, partition_key=key)


def keys_of(messages):
    return {message.partition_key() for message in messages}


def sticky(*ranges):
    return {"key_shared_policy": pulsar.ConsumerKeySharedPolicy(pulsar.KeySharedMode.Sticky, sticky_ranges=[*ranges])}


def test_failover_serves_the_first_consumer_and_hands_what_it_left_to_the_next(client, topic):
    first = client.subscribe(topic, "s", consumer_name="b", **FAILOVER)
    second = client.subscribe(topic, "s", consumer_name="a", **FAILOVER)
    send_all(client.create_producer(topic), PAYLOADS)
    messages = receive(first, 20)
    assert data_of(messages) == PAYLOADS
    first.acknowledge_cumulative(messages[11])
    first.close()
    assert data_of(receive(second, 8)) == PAYLOADS[12:]


def test_failover_spreads_partitions_over_its_consumers_by_name(client, admin, topic):
    admin.put(f"{path_of(topic)}/partitions", 4)
    partitions = [f"{topic}-partition-{index}" for index in range(4)]
    team = Team(client, topic, **FAILOVER)
    for name in "cab":
        team.join(name)
    active = [admin.stats(partition)["subscriptions"]["s"]["activeConsumerName"] for partition in partitions]
    assert active == ["a", "b", "c", "a"]

    for index, partition in enumerate(partitions):
        client.create_producer(partition).send(b"%d" % index)
    taken = {name: sorted(data_of(messages)) for name, messages in team.take(4).items()}
    assert taken == {"a": [b"0", b"3"], "b": [b"1"], "c": [b"2"]}

    team.leave("a")
    taken = {name: sorted(data_of(messages)) for name, messages in team.take(4).items()}
    assert taken == {"b": [b"0", b"2"], "c": [b"1", b"3"]}


@pytest.mark.parametrize("kind", ["Exclusive", "Shared", "KeyShared"])
def test_a_subscription_changes_its_type_only_while_it_has_no_consumer(client, topic, kind):
    other = {"consumer_type": getattr(pulsar.ConsumerType, kind)}
    first = client.subscribe(topic, "s", **FAILOVER)
    with pytest.raises(pulsar.ConsumerBusy):
        client.subscribe(topic, "s", **other)
    send_all(client.create_producer(topic), PAYLOADS)
    first.close()
    assert data_of(receive(client.subscribe(topic, "s", **other), 20)) == PAYLOADS


def test_key_shared_gives_each_key_to_one_consumer_in_order(client, topic):
    team = Team(client, topic, **KEY_SHARED)
    for name in "abc":
        team.join(name)
    producer = client.create_producer(topic)
    for number in range(3):
        send_round(producer, number)
    taken = team.take(3 * len(KEYS))
    assert sorted(key for messages in taken.values() for key in keys_of(messages)) == sorted(KEYS)
    for messages in taken.values():
        assert messages
        for key in keys_of(messages):
            assert data_of(message for message in messages if message.partition_key() == key) == [b"0", b"1", b"2"]


def test_key_shared_routes_batches_that_are_made_by_key(client, topic):
    team = Team(client, topic, **KEY_SHARED)
    for name in "ab":
        team.join(name)
    producer = client.create_producer(
        topic, batching_enabled=True, batching_type=pulsar.BatchingType.KeyBased, batching_max_publish_delay_ms=60_000
    )
    send_round(client.create_producer(topic), 0)
    owned = {name: keys_of(messages) for name, messages in team.take(len(KEYS)).items()}
    for _, key in itertools.product(range(3), KEYS):
        producer.send_async(b"", None, partition_key=key)
    producer.flush()
    assert {name: keys_of(messages) for name, messages in team.take(3 * len(KEYS)).items()} == owned


def test_an_ordering_key_goes_before_the_partition_key(client, topic):
    team = Team(client, topic, **KEY_SHARED)
    for name in "ab":
        team.join(name)
    producer = client.create_producer(topic)
    send_round(producer, 0)
    owned = {name: keys_of(messages) for name, messages in team.take(len(KEYS)).items()}
    for key in KEYS:
        producer.send(b"", partition_key="same", ordering_key=key)
    taken = team.take(len(KEYS))
    assert {name: {message.ordering_key() for message in messages} for name, messages in taken.items()} == owned


def test_a_key_moves_to_a_new_consumer_once_it_is_acknowledged_and_holds_up_no_other(client, admin, topic):
    team = Team(client, topic, **KEY_SHARED)
    team.join("old")
    producer = client.create_producer(topic)
    send_round(producer, 0)
    held = team.take(len(KEYS))
    team.join("new")
    send_round(producer, 1)
    fresh_keys = [f"fresh-{key}" for key in KEYS]
    send_round(producer, 1, fresh_keys)

    def fresh_keys_have_come():
        assert keys_of(team.received["old"] + team.received["new"]) >= set(fresh_keys)

    eventually(fresh_keys_have_come)
    early = team.take(0)
    assert early["new"] and keys_of(early["new"]) <= set(fresh_keys)

    moved = set(KEYS) - keys_of(early["old"])
    assert moved
    team.acknowledge(held)
    late = team.take(len(moved))
    assert (keys_of(late["new"]), set(data_of(late["new"])), late["old"]) == (moved, {b"1"}, [])


def test_the_keys_of_a_consumer_that_leaves_go_to_the_others_in_order(client, topic):
    team = Team(client, topic, **KEY_SHARED)
    for name in "ab":
        team.join(name)
    producer = client.create_producer(topic)
    for number in range(2):
        send_round(producer, number)
    left = keys_of(team.take(2 * len(KEYS))["a"])
    team.leave("a")
    send_round(producer, 2, left)
    messages = team.take(3 * len(left))["b"]
    for key in left:
        assert data_of(message for message in messages if message.partition_key() == key) == [b"0", b"1", b"2"]


def test_out_of_order_mode_moves_a_key_that_is_not_acknowledged(client, topic):
    policy = pulsar.ConsumerKeySharedPolicy(allow_out_of_order_delivery=True)
    team = Team(client, topic, key_shared_policy=policy, **KEY_SHARED)
    team.join("old")
    producer = client.create_producer(topic)
    send_round(producer, 0)
    team.take(len(KEYS))
    team.join("new")
    send_round(producer, 1)
    taken = team.take(len(KEYS))
    assert taken["new"] and keys_of(taken["old"] + taken["new"]) == set(KEYS)


def test_sticky_consumers_get_the_keys_that_hash_into_their_ranges(client, topic):
    team = Team(client, topic, **KEY_SHARED)
    team.join("ends", **sticky((0, 9999), (50_000, HASH_MAX)))
    team.join("middle", **sticky((10_000, 49_999)))
    send_round(client.create_producer(topic), 0, HASHES)
    taken = team.take(len(HASHES))
    assert keys_of(taken["middle"]) == {key for key, hash in HASHES.items() if 10_000 <= hash < 50_000}
    assert keys_of(taken["ends"]) == HASHES.keys() - keys_of(taken["middle"])


def test_keys_that_no_sticky_consumer_covers_wait_for_one(client, topic):
    low = {key for key, hash in HASHES.items() if hash < 30_000}
    team = Team(client, topic, **KEY_SHARED)
    team.join("low", **sticky((0, 29_999)))
    send_round(client.create_producer(topic), 0, HASHES)
    assert keys_of(team.take(len(low))["low"]) == low
    team.join("high", **sticky((30_000, HASH_MAX)))
    assert keys_of(team.take(len(HASHES) - len(low))["high"]) == HASHES.keys() - low


def test_a_sticky_range_that_overlaps_another_consumers_is_refused(client, topic):
    client.subscribe(topic, "s", **KEY_SHARED, **sticky((0, 100)))
    with pytest.raises(pulsar.PulsarException, match="ConsumerAssignError"):
        client.subscribe(topic, "s", **KEY_SHARED, **sticky((100, 200)))
    client.subscribe(topic, "s", **KEY_SHARED, **sticky((101, 200)))


@pytest.mark.parametrize(
    "other",
    [sticky((0, 100)), {"key_shared_policy": pulsar.ConsumerKeySharedPolicy(allow_out_of_order_delivery=True)}],
    ids=["sticky", "out of order"],
)
def test_a_key_shared_consumer_with_another_policy_is_refused(client, topic, other):
    client.subscribe(topic, "s", **KEY_SHARED)
    with pytest.raises(pulsar.ConsumerBusy):
        client.subscribe(topic, "s", **KEY_SHARED, **other)

"""Redelivery and the limits on unacknowledged messages. Storing acks is in test_subscriptions.py."""

import time

import pulsar
import pytest
from harness import connect, data_of, eventually, path_of, receive, send_all

SHARING = ["Shared", "KeyShared"]
KINDS = ["Exclusive", "Failover", *SHARING]
PAYLOADS = [b"%d" % number for number in range(10)]
END = b"end"


def subscribe(client, topic, kind="Shared", name="s", **options):
    options = {"negative_ack_redelivery_delay_ms": 10, "initial_position": pulsar.InitialPosition.Earliest} | options
    return client.subscribe(topic, name, consumer_type=getattr(pulsar.ConsumerType, kind), **options)


def fill(client, topic, payloads=PAYLOADS, batched=False):
    producer = client.create_producer(topic, batching_enabled=batched, batching_max_publish_delay_ms=60_000)
    send_all(producer, payloads, partition_key="key")


def until_end(client, topic, consumer):
    """Everything that comes ahead of a message sent now."""
    fill(client, topic, [END])
    return list(iter(lambda: receive(consumer, 1)[0].data(), END))


def counted(messages):
    return [(message.data(), message.redelivery_count()) for message in messages]


@pytest.mark.parametrize("batched", [False, True], ids=["entries", "inside a batch"])
@pytest.mark.parametrize("kind", ["Failover", "KeyShared"])
def test_the_next_consumer_gets_only_what_was_not_acknowledged(client, topic, kind, batched):
    fill(client, topic, batched=batched)
    consumer = subscribe(client, topic, kind, batch_index_ack_enabled=True)
    for message in receive(consumer, 10)[::2]:
        consumer.acknowledge(message)
    consumer.close()
    assert until_end(client, topic, subscribe(client, topic, kind, batch_index_ack_enabled=True)) == PAYLOADS[1::2]


def test_without_batch_index_acks_a_partly_acknowledged_batch_comes_again_whole(client, topic):
    fill(client, topic, batched=True)
    consumer = subscribe(client, topic)
    for message in receive(consumer, 10)[:9]:
        consumer.acknowledge(message)
    consumer.close()
    assert until_end(client, topic, subscribe(client, topic)) == PAYLOADS


def test_a_cumulative_ack_closes_the_holes_before_it_and_keeps_the_acks_after_it(client, topic):
    fill(client, topic)
    consumer = subscribe(client, topic, "Failover")
    messages = receive(consumer, 10)
    for index in (2, 7):
        consumer.acknowledge(messages[index])
    consumer.acknowledge_cumulative(messages[5])
    consumer.close()
    assert until_end(client, topic, subscribe(client, topic, "Failover")) == [b"6", b"8", b"9"]


@pytest.mark.parametrize("kind", SHARING)
def test_a_negative_ack_inside_a_batch_brings_back_only_what_is_not_acknowledged(client, admin, topic, kind):
    fill(client, topic, batched=True)
    consumer = subscribe(client, topic, kind, batch_index_ack_enabled=True, negative_ack_redelivery_delay_ms=500)
    *done, failed = receive(consumer, 10)
    for message in done:
        consumer.acknowledge(message)
    consumer.negative_acknowledge(failed)
    assert counted(receive(consumer, 1)) == [(b"9", 1)]
    assert until_end(client, topic, consumer) == []


def test_a_negative_ack_on_failover_rewinds_to_the_first_unacknowledged_message(client, admin, topic):
    fill(client, topic)
    consumer = subscribe(client, topic, "Failover")
    messages = receive(consumer, 10)
    consumer.acknowledge_cumulative(messages[6])
    admin.await_backlog(topic, "s", 3)
    consumer.negative_acknowledge(messages[8])
    assert data_of(receive(consumer, 3)) == PAYLOADS[7:]


def test_the_clients_ack_timeout_brings_a_message_back(client, topic):
    """One test for both types, since the client's shortest time-out is ten seconds."""
    fill(client, topic)
    consumers = [subscribe(client, topic, kind, kind, unacked_messages_timeout_ms=10_000) for kind in SHARING]
    for consumer in consumers:
        for message in receive(consumer, 10)[1:]:
            consumer.acknowledge(message)
    assert [counted(receive(consumer, 1)) for consumer in consumers] == [[(b"0", 1)]] * 2


@pytest.mark.parametrize("kind", SHARING)
def test_a_message_that_fails_too_often_goes_to_the_dead_letter_topic(client, admin, topic, kind):
    policy = pulsar.ConsumerDeadLetterPolicy(max_redeliver_count=2, initial_subscription_name="audit")
    consumer = subscribe(client, topic, kind, dead_letter_policy=policy)
    fill(client, topic, [b"poison"])
    for count in range(3):
        [message] = receive(consumer, 1)
        assert message.redelivery_count() == count
        consumer.negative_acknowledge(message)
    admin.await_backlog(topic, "s", 0)
    # Its subscription came with the producer, so that starting at the end skips nothing.
    [dead] = receive(client.subscribe(f"{topic}-s-DLQ", "audit"), 1)
    assert (dead.data(), dead.properties()["REAL_TOPIC"]) == (b"poison", topic)


def blocked_stats(admin, topic, is_blocked):
    def stats():
        subscription = admin.stats(topic)["subscriptions"]["s"]
        assert is_blocked(subscription)
        return subscription

    return eventually(stats)


def receive_and_acknowledge(consumer, count):
    received = []
    while len(received) < count:
        [message] = receive(consumer, 1)
        consumer.acknowledge(message)
        received.append(message.data())
    return received


@pytest.mark.parametrize("kind", SHARING)
def test_a_consumer_at_its_unacked_limit_gets_more_once_it_acknowledges(client, admin, namespace, kind):
    topic = f"persistent://{namespace}/t"
    admin.post(f"namespaces/{namespace}/maxUnackedMessagesPerConsumer", 10)
    payloads = [b"%d" % number for number in range(30)]
    fill(client, topic, payloads)
    consumer = subscribe(client, topic, kind)
    held = receive(consumer, 10)
    stats = blocked_stats(admin, topic, lambda stats: stats["consumers"][0]["blockedConsumerOnUnackedMsgs"])
    assert stats["unackedMessages"] == 10
    for message in held:
        consumer.acknowledge(message)
    assert receive_and_acknowledge(consumer, 20) == payloads[10:]


def test_a_subscription_at_its_unacked_limit_gets_more_once_it_acknowledges(client, admin, namespace):
    topic = f"persistent://{namespace}/t"
    admin.post(f"namespaces/{namespace}/maxUnackedMessagesPerSubscription", 10)
    first = subscribe(client, topic)
    payloads = [b"%d" % number for number in range(30)]
    fill(client, topic, payloads[:10])
    held = receive(first, 10)
    blocked_stats(admin, topic, lambda stats: stats["blockedSubscriptionOnUnackedMsgs"])
    second = subscribe(client, topic)
    fill(client, topic, payloads[10:])
    assert admin.stats(topic)["subscriptions"]["s"]["unackedMessages"] == 10
    for message in held:
        first.acknowledge(message)
    first.close()
    assert sorted(receive_and_acknowledge(second, 20)) == sorted(payloads[10:])


@pytest.mark.parametrize("kind", ["Exclusive", "Failover"])
def test_the_unacked_limits_do_not_hold_a_sole_consumer(client, admin, namespace, kind):
    topic = f"persistent://{namespace}/t"
    for limit in ("Consumer", "Subscription"):
        admin.post(f"namespaces/{namespace}/maxUnackedMessagesPer{limit}", 2)
    fill(client, topic)
    assert data_of(receive(subscribe(client, topic, kind), 10)) == PAYLOADS


@pytest.mark.ours("Pulsar has no such policy")
def test_the_ack_timeout_policy_heals_a_hole_on_every_type(client, admin, topic):
    fill(client, topic)
    consumers = {kind: subscribe(client, topic, kind, kind) for kind in KINDS}
    for consumer in consumers.values():
        for message in receive(consumer, 10):
            if message.data() != b"4":
                consumer.acknowledge(message)
    for kind in KINDS:
        admin.await_backlog(topic, kind, 1)
    started = time.monotonic()
    admin.post(f"{path_of(topic)}/ackTimeoutMs", 1000)
    for kind, consumer in consumers.items():
        [message] = receive(consumer, 1)
        assert (kind, message.data()) == (kind, b"4")
        assert time.monotonic() - started >= 1
        consumer.acknowledge(message)
    for kind in KINDS:
        admin.await_backlog(topic, kind, 0)


@pytest.mark.ours("Pulsar keeps the counts in memory")
def test_redelivery_counts_outlive_the_owner(lone_region, topic):
    client = connect(lone_region.region("east")["serviceUrl"])
    try:
        fill(client, topic, [b"poison"])
        for kind in SHARING:
            consumer = subscribe(client, topic, kind, kind)
            for _ in range(3):
                consumer.negative_acknowledge(receive(consumer, 1)[0])
            assert counted(receive(consumer, 1)) == [(b"poison", 3)]
        # A new subscription is confirmed after whatever the topic had to store before it.
        lone_region.admin("east").put(f"{path_of(topic)}/subscription/marker")
        brokers = lone_region.processes("east", "broker")
        lone_region.kill(brokers)
    finally:
        client.close()
    lone_region.restart(brokers)
    eventually(lambda: lone_region.admin("east").stats(topic))

    client = connect(lone_region.region("east")["serviceUrl"])
    try:
        for kind in SHARING:
            assert counted(receive(subscribe(client, topic, kind, kind), 1)) == [(b"poison", 3)]
    finally:
        client.close()

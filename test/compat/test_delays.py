import time
from datetime import timedelta

import pulsar
import pytest
from harness import data_of, eventually, path_of, read_available, receive

DAY = timedelta(days=1)
SHARING = [pulsar.ConsumerType.Shared, pulsar.ConsumerType.KeyShared]
# Under a shorter tick, Pulsar's timer may find a message not quite due, and is then not set again.
TICK_MS = 512


def now_ms():
    return int(time.time() * 1000)


def topic_with(admin, namespace, **policy):
    """A topic whose broker has the policy."""
    policy = {"active": True, "tickTime": TICK_MS} | policy
    admin.post(f"namespaces/{namespace}/delayedDelivery", policy)
    topic = f"persistent://{namespace}/topic"
    admin.put(path_of(topic))

    def is_applied():
        assert policy.items() <= admin.get(f"{path_of(topic)}/delayedDelivery?applied=true").items()

    eventually(is_applied)
    return topic


def share(client, topic, consumer_type=pulsar.ConsumerType.Shared, **options):
    return client.subscribe(topic, "s", consumer_type=consumer_type, **options)


@pytest.mark.parametrize("consumer_type", SHARING, ids=["Shared", "Key_Shared"])
def test_messages_come_in_the_order_of_their_times_and_hold_up_no_other(client, admin, namespace, consumer_type):
    topic = topic_with(admin, namespace)
    consumer = share(client, topic, consumer_type)
    producer = client.create_producer(topic)
    producer.send(b"tomorrow", deliver_after=DAY, partition_key="k")
    producer.send(b"now", partition_key="k")
    assert data_of(receive(consumer, 1)) == [b"now"]

    def send_ahead_of_their_times():
        # Pulsar's timer may be a second late, and what is due by then comes in the order of the log.
        times = {b"second": now_ms() + 3600, b"first": now_ms() + 1500}
        for payload, due_ms in times.items():
            producer.send(payload, deliver_at=due_ms, partition_key="k")
        is_in_time = now_ms() < times[b"first"]
        if not is_in_time:
            receive(consumer, len(times))
        assert is_in_time, "the sends took longer than the delays"
        return times

    times = eventually(send_ahead_of_their_times)
    for payload in [b"first", b"second"]:
        assert data_of(receive(consumer, 1)) == [payload]
        # Pulsar may be a tick early.
        assert now_ms() >= times[payload] - TICK_MS
    producer.send(b"marker", partition_key="k")
    assert data_of(receive(consumer, 1)) == [b"marker"]


def test_a_time_that_has_passed_keeps_a_message_in_its_place(client, topic):
    consumer = share(client, topic, pulsar.ConsumerType.KeyShared)
    producer = client.create_producer(topic)
    for number in range(10):
        producer.send(b"%d" % number, partition_key="k", deliver_at=now_ms() - 60_000 * number if number % 2 else None)
    assert data_of(receive(consumer, 10)) == [b"%d" % number for number in range(10)]


def test_ordered_subscriptions_and_readers_do_not_wait(client, topic):
    types = [pulsar.ConsumerType.Exclusive, pulsar.ConsumerType.Failover]
    consumers = [client.subscribe(topic, f"s{number}", consumer_type=kind) for number, kind in enumerate(types)]
    producer = client.create_producer(topic)
    producer.send(b"tomorrow", deliver_after=DAY)
    producer.send(b"now")
    for consumer in consumers:
        assert data_of(receive(consumer, 2)) == [b"tomorrow", b"now"]
    assert data_of(read_available(client.create_reader(topic, pulsar.MessageId.earliest))) == [b"tomorrow", b"now"]


def test_pending_messages_are_counted_and_outlast_an_unload(client, admin, topic):
    share(client, topic).close()
    producer = client.create_producer(topic)
    for _ in range(3):
        producer.send(b"tomorrow", deliver_after=DAY)
    producer.send(b"soon", deliver_after=timedelta(seconds=3))
    admin.unload(topic)
    consumer = share(client, topic)
    [message] = receive(consumer, 1)
    assert message.data() == b"soon"
    consumer.acknowledge(message)

    def counts_them():
        stats = admin.stats(topic)["subscriptions"]["s"]
        assert (stats["msgDelayed"], stats["msgBacklog"], stats["msgBacklogNoDelayed"]) == (3, 3, 0)

    eventually(counts_them)


def test_a_delayed_message_that_is_given_back_comes_again(client, topic):
    consumer = share(client, topic, negative_ack_redelivery_delay_ms=100)
    client.create_producer(topic).send(b"soon", deliver_after=timedelta(milliseconds=300))
    consumer.negative_acknowledge(*receive(consumer, 1))
    [again] = receive(consumer, 1)
    assert (again.data(), again.redelivery_count()) == (b"soon", 1)


def test_a_delayed_message_may_be_chunked(client, topic):
    consumer = share(client, topic)
    producer = client.create_producer(topic, chunking_enabled=True)
    large = bytes(range(256)) * 24_000
    due_ms = now_ms() + 2000
    producer.send(large, deliver_at=due_ms)
    assert data_of(receive(consumer, 1)) == [large]
    assert now_ms() >= due_ms - 1000


def test_the_policy_turns_delays_off(client, admin, namespace):
    topic = topic_with(admin, namespace, active=False)
    consumer = share(client, topic)
    client.create_producer(topic).send(b"tomorrow", deliver_after=DAY)
    assert data_of(receive(consumer, 1)) == [b"tomorrow"]


@pytest.mark.ours("on Pulsar this client's refused send does not return")
def test_a_delay_over_the_limit_is_refused(client, admin, namespace):
    topic = topic_with(admin, namespace, maxDeliveryDelayInMillis=60_000)
    with pytest.raises(pulsar.ProducerFenced):
        client.create_producer(topic).send(b"tomorrow", deliver_after=DAY)
    client.create_producer(topic).send(b"soon", deliver_after=timedelta(seconds=59))
    assert data_of(read_available(client.create_reader(topic, pulsar.MessageId.earliest))) == [b"soon"]


@pytest.mark.ours("Pulsar has no fixed delay as a policy")
@pytest.mark.parametrize("consumer_type", [pulsar.ConsumerType.Exclusive, *SHARING], ids=str)
def test_a_fixed_delay_holds_back_every_message_in_order(client, admin, namespace, consumer_type):
    topic = topic_with(admin, namespace, fixedDeliveryDelayInMillis=700)
    consumer = share(client, topic, consumer_type)
    producer = client.create_producer(topic)
    sent_ms = []
    for number in range(3):
        sent_ms.append(now_ms())
        producer.send(b"%d" % number, partition_key="k")
    for number in range(3):
        assert data_of(receive(consumer, 1)) == [b"%d" % number]
        assert now_ms() >= sent_ms[number] + 700

import pulsar
import pytest
from harness import data_of, eventually, path_of, receive, send_all

EARLIEST = pulsar.InitialPosition.Earliest
SHARED = pulsar.ConsumerType.Shared
PAYLOADS = [b"%d" % number for number in range(20)]
END = b"end"
FORGETFUL = pytest.mark.ours("Pulsar forgets acks inside a batch when it unloads a topic")
with_and_without_an_unload = pytest.mark.parametrize(
    "unloads", [pytest.param(False, id="loaded"), pytest.param(True, id="unloaded", marks=FORGETFUL)]
)


def fill(client, topic, batch_size=None):
    batching = {"batching_enabled": True, "batching_max_messages": batch_size, "batching_max_publish_delay_ms": 60_000}
    return send_all(client.create_producer(topic, **(batching if batch_size else {})), PAYLOADS)


def still_owed(client, admin, topic, unloads=True, **options):
    """What a new consumer gets once the topic has been loaded again: everything ahead of a message sent now."""

    def can_store_acks():
        """Pulsar loses a subscription's first acks if the topic closes while it is opening a ledger for them."""
        assert admin.get(f"{path_of(topic)}/internalStats")["cursors"]["s"].get("state") != "SwitchingLedger"

    if unloads:
        eventually(can_store_acks)
        admin.unload(topic)
    client.create_producer(topic).send(END)
    consumer = client.subscribe(topic, "s", **options)
    return list(iter(lambda: receive(consumer, 1)[0].data(), END))


def test_a_new_subscription_starts_at_the_end_unless_it_asks_for_the_start(client, topic):
    fill(client, topic)
    latest = client.subscribe(topic, "latest")
    earliest = client.subscribe(topic, "earliest", initial_position=EARLIEST)
    client.create_producer(topic).send(END)
    assert data_of(receive(latest, 1)) == [END]
    assert data_of(receive(earliest, 21)) == [*PAYLOADS, END]


def test_an_exclusive_subscription_takes_one_consumer_at_a_time(client, topic):
    first = client.subscribe(topic, "s")
    with pytest.raises(pulsar.ConsumerBusy):
        client.subscribe(topic, "s")
    fill(client, topic)
    receive(first, 20)
    first.close()
    assert data_of(receive(client.subscribe(topic, "s"), 20)) == PAYLOADS


def test_a_shared_subscription_gives_each_message_to_one_of_its_consumers(client, topic):
    received = {"a": [], "b": []}

    def listener(name):
        def on_message(consumer, message):
            received[name].append(message.data())
            consumer.acknowledge(message)

        return on_message

    consumers = [
        client.subscribe(topic, "s", consumer_type=SHARED, receiver_queue_size=10, message_listener=listener(name))
        for name in received
    ]
    payloads = [b"%04d" % number for number in range(1000)]
    send_all(client.create_producer(topic, block_if_queue_full=True), payloads)

    def all_arrived():
        assert len(received["a"]) + len(received["b"]) >= len(payloads)

    eventually(all_arrived)
    for consumer in consumers:
        consumer.close()
    assert sorted(received["a"] + received["b"]) == payloads
    assert received["a"] and received["b"]


def test_what_a_shared_consumer_leaves_unacknowledged_goes_to_another(client, topic):
    fill(client, topic)
    leaver = client.subscribe(topic, "s", consumer_type=SHARED, initial_position=EARLIEST)
    messages = receive(leaver, 20)
    stayer = client.subscribe(topic, "s", consumer_type=SHARED)
    for message in messages[:15]:
        leaver.acknowledge(message)
    leaver.close()
    assert data_of(receive(stayer, 5)) == PAYLOADS[15:]


@pytest.mark.parametrize("kind", ["Exclusive", "Shared"])
def test_individual_acks_survive_an_unload(client, admin, topic, kind):
    kind = getattr(pulsar.ConsumerType, kind)
    fill(client, topic)
    consumer = client.subscribe(topic, "s", consumer_type=kind, initial_position=EARLIEST)
    for message in receive(consumer, 20)[::2]:
        consumer.acknowledge(message)
    consumer.close()
    assert still_owed(client, admin, topic, consumer_type=kind) == PAYLOADS[1::2]


def test_a_cumulative_ack_covers_everything_up_to_it(client, admin, topic):
    fill(client, topic)
    consumer = client.subscribe(topic, "s", initial_position=EARLIEST)
    consumer.acknowledge_cumulative(receive(consumer, 20)[12])
    consumer.close()
    assert still_owed(client, admin, topic) == PAYLOADS[13:]


@pytest.mark.parametrize("kind", ["Exclusive", "Shared"])
@with_and_without_an_unload
def test_acks_inside_a_batch_are_stored(client, admin, topic, kind, unloads):
    options = {"consumer_type": getattr(pulsar.ConsumerType, kind), "batch_index_ack_enabled": True}
    fill(client, topic, batch_size=10)
    consumer = client.subscribe(topic, "s", initial_position=EARLIEST, **options)
    for message in receive(consumer, 20)[::2]:
        consumer.acknowledge(message)
    consumer.close()
    assert still_owed(client, admin, topic, unloads, **options) == PAYLOADS[1::2]


@with_and_without_an_unload
def test_a_cumulative_ack_inside_a_batch_is_stored(client, admin, topic, unloads):
    fill(client, topic, batch_size=10)
    consumer = client.subscribe(topic, "s", initial_position=EARLIEST, batch_index_ack_enabled=True)
    consumer.acknowledge_cumulative(receive(consumer, 20)[12])
    consumer.close()
    assert still_owed(client, admin, topic, unloads, batch_index_ack_enabled=True) == PAYLOADS[13:]


def test_a_negative_ack_brings_that_message_back_and_counts_it(client, topic):
    fill(client, topic)
    consumer = client.subscribe(
        topic, "s", consumer_type=SHARED, initial_position=EARLIEST, negative_ack_redelivery_delay_ms=10
    )
    message = receive(consumer, 20)[7]
    for count in (1, 2):
        consumer.negative_acknowledge(message)
        [message] = receive(consumer, 1)
        assert (message.data(), message.redelivery_count()) == (PAYLOADS[7], count)


def test_an_exclusive_consumer_that_asks_for_redelivery_gets_all_that_it_has_not_acknowledged(client, admin, topic):
    fill(client, topic)
    consumer = client.subscribe(topic, "s", initial_position=EARLIEST)
    for message in receive(consumer, 20)[:5]:
        consumer.acknowledge(message)
    admin.await_backlog(topic, "s", 15)
    consumer.redeliver_unacknowledged_messages()
    assert data_of(receive(consumer, 15)) == PAYLOADS[5:]


def test_a_connected_consumer_goes_on_after_an_unload(client, admin, topic):
    consumer = client.subscribe(topic, "s")
    admin.unload(topic)
    fill(client, topic)
    assert data_of(receive(consumer, 20)) == PAYLOADS


def test_unsubscribing_forgets_the_subscription(client, admin, topic):
    consumer = client.subscribe(topic, "s")
    fill(client, topic)
    consumer.unsubscribe()
    assert admin.stats(topic)["subscriptions"] == {}
    admin.unload(topic)
    consumer = client.subscribe(topic, "s")
    client.create_producer(topic).send(END)
    assert data_of(receive(consumer, 1)) == [END]

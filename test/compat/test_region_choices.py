"""Messages that name their regions, and the zero-data-loss policy."""

import uuid
from contextlib import closing

import pulsar
import pytest
from harness import connect, data_of, eventually, read_available

pytestmark = pytest.mark.ours("it needs two regions")


@pytest.fixture
def name(switchboard):
    """Of a namespace that both regions have."""
    name = uuid.uuid4().hex
    switchboard.share("public", name)
    return name


@pytest.fixture
def clients(switchboard):
    with closing(connect(switchboard.service_url("east"))) as east, closing(connect(switchboard.service_url("west"))) as west:
        yield east, west


def test_a_message_goes_only_to_the_regions_that_it_names(switchboard, name, clients):
    topic = f"persistent://public/{name}/topic"
    east, west = clients
    producer = east.create_producer(topic)
    producer.send(b"everywhere")
    producer.send(b"local", disable_replication=True)
    producer.send(b"east", replication_clusters=["east"])
    producer.send(b"west", replication_clusters=["west"])
    producer.send(b"both", replication_clusters=["east", "west"])
    switchboard.await_replication("public", name)
    in_east, in_west = (data_of(read_available(client.create_reader(topic, pulsar.MessageId.earliest))) for client in clients)
    assert in_east == [b"everywhere", b"local", b"east", b"west", b"both"]
    assert in_west == [b"everywhere", b"west", b"both"]


def test_a_batch_goes_to_the_regions_that_its_first_message_names(switchboard, name, clients):
    topic = f"persistent://public/{name}/topic"
    east, west = clients
    producer = east.create_producer(topic, batching_enabled=True, batching_max_messages=2, batching_max_publish_delay_ms=60_000)
    producer.send_async(b"local", None, disable_replication=True)
    producer.send(b"behind local")
    producer.send_async(b"west", None, replication_clusters=["west"])
    producer.send(b"behind west", disable_replication=True)
    switchboard.await_replication("public", name)
    assert data_of(read_available(west.create_reader(topic, pulsar.MessageId.earliest))) == [b"west", b"behind west"]


def test_zero_loss_fails_sends_while_no_peer_is_reachable_and_then_the_same_producer_goes_on(switchboard, name, clients):
    topic = f"persistent://public/{name}/topic"
    east, west = clients
    switchboard.require_zero_loss("public", name)
    producer = east.create_producer(topic, send_timeout_millis=0)
    producer.send(b"before")
    switchboard.cut_link()
    try:
        assert data_of(read_available(west.create_reader(topic, pulsar.MessageId.earliest))) == [b"before"]
        with pytest.raises(pulsar.ProducerBlockedQuotaExceededException):
            producer.send(b"in doubt")
        with pytest.raises(pulsar.ProducerBlockedQuotaExceededException):
            producer.send(b"refused")
        with pytest.raises(pulsar.ProducerBlockedQuotaExceededException):
            east.create_producer(topic)
        assert "no peer is reachable" in switchboard.cluster.admin("east").stats(topic)["zeroLossRefusal"]
    finally:
        switchboard.join_link()

    def is_back():
        assert producer.is_connected()

    eventually(is_back)
    producer.send(b"after")
    stored = data_of(read_available(west.create_reader(topic, pulsar.MessageId.earliest)))
    assert stored in ([b"before", b"after"], [b"before", b"in doubt", b"after"])

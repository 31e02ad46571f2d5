"""The official Python client, live, behind an address that moves from one region to another and back."""

import socket
import threading
from contextlib import closing, suppress
from urllib.parse import urlparse

import pulsar
import pytest
from conftest import local_cluster
from harness import RECEIVE_TIMEOUT_MS, connect, data_of, eventually, read_available, receive, send_all

pytestmark = pytest.mark.ours("it needs two regions")

NAMESPACE = "public/shared"


class MovingAddress:
    """A TCP proxy on loopback, which stands for a name whose record changes."""

    def __init__(self, service_url):
        self.sockets = []
        self.move_to(service_url)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"pulsar://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def move_to(self, service_url):
        self.port = urlparse(service_url).port
        while self.sockets:
            self._end(self.sockets.pop())

    def close(self):
        for each in [self.listener, *self.sockets]:
            self._end(each)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                far = socket.socket()
                far.connect_ex(("127.0.0.1", self.port))
                self.sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while chunk := source.recv(65536):
                sink.sendall(chunk)
        self._end(sink)

    @staticmethod
    def _end(each):
        with closing(each), suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


class Traveller:
    """A client that starts in east, and a topic for it."""

    def __init__(self, regions, topic):
        self.regions, self.topic, self.region = regions, topic, "east"
        self.address = MovingAddress(regions.region("east")["serviceUrl"])
        self.client = connect(self.address.url)

    def await_replication(self):
        def is_caught_up():
            for name in ("east", "west"):
                feeds = self.regions.admin(name).stats(self.topic)["replication"].values()
                assert [(feed["connected"], feed["replicationBacklog"]) for feed in feeds] == [(True, 0)]

        eventually(is_caught_up)

    def switch(self, send_away=None):
        """Returns once its consumer is attached in the other region."""
        self.await_replication()
        left, self.region = self.region, "west" if self.region == "east" else "east"
        self.address.move_to(self.regions.region(self.region)["serviceUrl"])
        (send_away or (lambda: self.regions.admin(left).unload(self.topic)))()

        def has_arrived():
            subscriptions = self.regions.admin(self.region).stats(self.topic)["subscriptions"]
            assert any(subscription["consumers"] for subscription in subscriptions.values())

        eventually(has_arrived)

    def await_backlog(self, count):
        self.regions.admin(self.region).await_backlog(self.topic, "s", count)

    def subscribe(self, **options):
        return self.client.subscribe(self.topic, "s", initial_position=pulsar.InitialPosition.Earliest, **options)

    def close(self):
        self.client.close()
        self.address.close()


@pytest.fixture(scope="module")
def regions():
    with local_cluster("--regions", "east,west", "--bookies", "1") as cluster:
        cluster.admin("east").put(f"namespaces/{NAMESPACE}", {"replication_clusters": ["east", "west"]})
        eventually(lambda: cluster.admin("west").get(f"namespaces/{NAMESPACE}"))
        yield cluster


@pytest.fixture
def traveller(regions, topic):
    with closing(Traveller(regions, f"persistent://{NAMESPACE}/{topic.rsplit('/')[-1]}")) as one:
        yield one


def numbered(count, first=0):
    return [b"%d" % number for number in range(first, first + count)]


def fill(traveller, payloads, **options):
    with closing(traveller.client.create_producer(traveller.topic, **options)) as producer:
        send_all(producer, payloads)


def test_a_consumer_that_acks_cumulatively_gets_each_message_once_over_and_back(traveller):
    fill(traveller, numbered(40))
    consumer = traveller.subscribe()
    for turn in range(4):
        if turn > 0:
            traveller.switch()
        messages = receive(consumer, 10)
        assert data_of(messages) == numbered(10, 10 * turn)
        consumer.acknowledge_cumulative(messages[-1])
        traveller.await_backlog(30 - 10 * turn)


def test_acks_with_the_other_regions_ids_name_the_same_messages(traveller):
    fill(traveller, numbered(6), batching_enabled=True, batching_max_messages=3, batching_max_publish_delay_ms=60_000)
    consumer = traveller.subscribe(consumer_type=pulsar.ConsumerType.Shared, batch_index_ack_enabled=True)
    messages = receive(consumer, 6)
    traveller.switch()
    assert data_of(receive(consumer, 6)) == numbered(6)
    for index in (1, 3, 4, 5):
        consumer.acknowledge(messages[index])
    consumer.close()
    traveller.await_backlog(1)
    fill(traveller, [b"end"])
    assert data_of(receive(traveller.subscribe(), 3)) == [b"0", b"2", b"end"]


@pytest.mark.parametrize("is_batched", [False, True])
def test_a_reader_goes_on_from_the_very_next_message_over_and_back(traveller, is_batched):
    batching = {"batching_enabled": is_batched, "batching_max_messages": 4, "batching_max_publish_delay_ms": 60_000}
    fill(traveller, numbered(20), **batching)
    reader = traveller.client.create_reader(traveller.topic, pulsar.MessageId.earliest)
    messages = []
    for _ in range(3):
        messages += [reader.read_next(RECEIVE_TIMEOUT_MS) for _ in range(3)]
        traveller.switch()
    assert data_of(messages + read_available(reader)) == numbered(20)
    traveller.switch()
    assert not reader.has_message_available()
    fill(traveller, [b"end"])
    assert data_of(read_available(reader)) == [b"end"]


def test_a_chunked_message_is_acknowledged_by_the_other_regions_id(traveller):
    large = bytes(range(256)) * 22_000
    with closing(traveller.client.create_producer(traveller.topic, chunking_enabled=True)) as producer:
        producer.send(large)
    consumer = traveller.subscribe()
    [message] = receive(consumer, 1)
    traveller.switch()
    [again] = receive(consumer, 1)
    assert again.data() == large
    assert again.message_id().ledger_id() > message.message_id().ledger_id()
    consumer.acknowledge(message)
    traveller.await_backlog(0)


def test_a_consumer_and_a_producer_outlive_their_region_and_return_to_it(traveller, regions):
    producer = traveller.client.create_producer(traveller.topic)
    consumer = traveller.subscribe()
    east = regions.processes("east", "broker") + regions.processes("east", "replicator")

    def consume(first, backlog):
        messages = receive(consumer, 5)
        assert data_of(messages) == numbered(5, first)
        consumer.acknowledge_cumulative(messages[-1])
        traveller.await_backlog(backlog)

    send_all(producer, numbered(10))
    consume(0, 5)
    traveller.switch(lambda: regions.kill(east))
    send_all(producer, numbered(5, 10))
    consume(5, 5)
    regions.restart(east)
    traveller.switch()
    consume(10, 0)

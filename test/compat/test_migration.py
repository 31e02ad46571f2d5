"""geminga geo migrate, with live clients that are never told of the other region."""

import json
import re
import subprocess
import threading
from contextlib import closing

import pulsar
import pytest
from conftest import local_cluster
from harness import MAIN, RECEIVE_TIMEOUT_MS, Admin, connect, data_of, eventually, read_available, receive
from pulsar import ConsumerType
from test_failover import assert_same

pytestmark = pytest.mark.ours("it needs two regions, and the geminga command")

KEYS = 8
IN_FLIGHT_MAX = 200


@pytest.fixture(scope="module")
def regions():
    with local_cluster("--regions", "east,west", "--brokers", "2", "--bookies", "1") as cluster:
        for name, peer in (("east", "west"), ("west", "east")):
            urls = {"serviceUrl": cluster.region(peer)["adminUrl"], "brokerServiceUrl": cluster.region(peer)["serviceUrl"]}
            cluster.admin(name).put(f"clusters/{peer}", urls)
        yield cluster


@pytest.fixture
def east(regions):
    with closing(connect(regions.region("east")["serviceUrl"])) as client:
        yield client


def create_namespace(regions, tenant):
    admin = regions.admin("east")
    admin.put(f"tenants/{tenant}", {"allowedClusters": ["east"]})
    admin.put(f"namespaces/{tenant}/ns")

    def is_linked():
        admin.put(f"geo/namespaces/{tenant}/ns/migration?dryRun=true", {"target": "west"})

    eventually(is_linked)
    return f"{tenant}/ns"


def command(admin, *words):
    return ["node", MAIN, "geo", "migrate", *words, "--json", "--admin-url", admin.url]


def migrate(admin, *words):
    done = subprocess.run(command(admin, *words), capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["phase"] == "moved"


class Sender(threading.Thread):
    """Sends rising numbers until it is stopped."""

    def __init__(self, client, topic):
        super().__init__(daemon=True)
        self.producer = client.create_producer(
            topic, batching_enabled=True, batching_type=pulsar.BatchingType.KeyBased, send_timeout_millis=0
        )
        self.results = []
        self.count = 0
        self.room = threading.Semaphore(IN_FLIGHT_MAX)
        self.is_stopping = False
        self.start()

    def run(self):
        while not self.is_stopping:
            self.room.acquire()
            self.producer.send_async(b"%d" % self.count, self.on_receipt, partition_key=f"key-{self.count % KEYS}")
            self.count += 1

    def on_receipt(self, result, _id):
        self.results.append(result)
        self.room.release()

    def await_receipts(self, count):
        def has_them():
            assert len(self.results) >= count

        eventually(has_them)

    def go_on(self):
        self.await_receipts(self.count + IN_FLIGHT_MAX)

    def stop(self):
        self.is_stopping = True
        self.join()
        self.await_receipts(self.count)
        assert set(self.results) == {pulsar.Result.Ok}


class Taker:
    """Notes what some consumers, or a reader, get."""

    def __init__(self):
        self.numbers = []

    def acking(self, consumer, message):
        self.numbers.append(int(message.data()))
        consumer.acknowledge(message)

    def acking_cumulatively(self, consumer, message):
        self.numbers.append(int(message.data()))
        consumer.acknowledge_cumulative(message)

    def reading(self, _reader, message):
        self.numbers.append(int(message.data()))

    def all_of(self, sender):
        def has_all():
            assert len(set(self.numbers)) == sender.count

        eventually(has_all)
        return self.numbers


def by_key(numbers):
    return sorted(numbers, key=lambda number: number % KEYS)


def test_a_tenant_moves_and_moves_back_under_load_and_no_message_is_lost_repeated_or_overtaken(regions, east):
    namespace = create_namespace(regions, "shop")
    plain, wide = (f"persistent://{namespace}/{name}" for name in ("plain", "wide"))
    regions.admin("east").put(f"persistent/{namespace}/wide/partitions", 3)
    cumulative, shared, keyed, reader = (Taker() for _ in range(4))
    kept = [
        east.subscribe(plain, "cumulative", message_listener=cumulative.acking_cumulatively),
        east.create_reader(plain, pulsar.MessageId.earliest, reader_listener=reader.reading),
    ]
    for _ in range(2):
        kept.append(east.subscribe(plain, "shared", ConsumerType.Shared, message_listener=shared.acking))
        kept.append(east.subscribe(wide, "keyed", ConsumerType.KeyShared, message_listener=keyed.acking))
    to_plain, to_wide = senders = [Sender(east, topic) for topic in (plain, wide)]

    def is_served_by(region):
        stats = regions.admin(region).stats(plain)
        assert len(stats["publishers"]) == 1
        assert sorted(len(one["consumers"]) for one in stats["subscriptions"].values()) == [1, 1, 2]

    for source, target in (("east", "west"), ("west", "east")):
        for sender in senders:
            sender.go_on()
        migrate(regions.admin(source), "shop", "--to", target, "--ack-wait", "60")
        eventually(lambda: is_served_by(target))
    for sender in senders:
        sender.go_on()
        sender.stop()

    assert_same(sorted(shared.all_of(to_plain)), range(to_plain.count))
    for taker, sender in ((cumulative, to_plain), (keyed, to_wide), (reader, to_plain)):
        assert_same(by_key(taker.all_of(sender)), by_key(range(sender.count)))


def test_clients_that_come_to_the_old_address_later_are_served_by_the_target(regions, east):
    namespace = create_namespace(regions, "late")
    old, new, wide = (f"persistent://{namespace}/{name}" for name in ("t-old", "t-new", "t-wide"))
    with closing(east.subscribe(old, "s")) as consumer, closing(east.create_producer(old)) as producer:
        for data in (b"seen", b"owed"):
            producer.send(data)
        consumer.acknowledge(consumer.receive(RECEIVE_TIMEOUT_MS))
    migrate(regions.admin("east"), namespace, "--to", "west")
    regions.admin("west").put(f"persistent/{namespace}/t-wide/partitions", 2)

    def is_known_in_east():
        assert regions.admin("east").get(f"persistent/{namespace}/t-wide/partitions") == {"partitions": 2}

    eventually(is_known_in_east)
    for url in ("serviceUrl", "adminUrl"):
        with closing(connect(regions.region("east")[url])) as client:
            assert data_of(receive(client.subscribe(old, "s"), 1)) == [b"owed"]
            assert data_of(read_available(client.create_reader(old, pulsar.MessageId.earliest))) == [b"seen", b"owed"]
    east.create_producer(new).send(b"new")
    east.create_producer(wide).send(b"wide")
    assert regions.admin("west").stats(new)["msgInCounter"] == 1

    def is_listed_in_east():
        assert len(regions.admin("east").get(f"persistent/{namespace}")) == 4

    eventually(is_listed_in_east)
    pattern = east.subscribe(re.compile(f"persistent://{namespace}/t-.*"), "all", initial_position=pulsar.InitialPosition.Earliest)
    assert sorted(data_of(receive(pattern, 4))) == [b"new", b"owed", b"seen", b"wide"]
    assert len(regions.admin("west").stats(new)["subscriptions"]["all"]["consumers"]) == 1


def test_it_goes_on_after_the_command_and_a_broker_are_killed_in_the_cut_over(regions, east):
    """Last, since it leaves the cluster a broker short."""
    namespace = create_namespace(regions, "crash")
    topic = f"persistent://{namespace}/orders"
    taker = Taker()
    kept = [east.subscribe(topic, "busy", ConsumerType.Shared, message_listener=taker.acking)]
    # It acknowledges nothing, and so holds the cut-over open.
    kept.append(east.subscribe(topic, "idle"))
    sender = Sender(east, topic)
    sender.go_on()
    owner_url = regions.admin("east").owner_url(topic)
    owner, other = sorted(regions.processes("east", "broker"), key=lambda broker: broker["serviceUrl"] != owner_url)
    admin = Admin(other["adminUrl"])

    def is_switching():
        assert (admin.get(f"geo/namespaces/{namespace}/migration") or {}).get("phase") == "switching"

    with subprocess.Popen(command(admin, namespace, "--to", "west", "--ack-wait", "600")) as first:
        try:
            eventually(is_switching)
        finally:
            first.kill()
    regions.kill([owner])
    migrate(admin, namespace, "--to", "west")
    sender.go_on()
    sender.stop()

    taker.all_of(sender)
    with closing(connect(regions.region("west")["serviceUrl"])) as west:
        stored = read_available(west.create_reader(topic, pulsar.MessageId.earliest))
    assert_same(by_key(int(data) for data in data_of(stored)), by_key(range(sender.count)))

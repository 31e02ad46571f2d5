"""Schemas and compaction in a replicated namespace."""

from contextlib import closing

import pulsar
import pytest
from conftest import local_cluster
from harness import RECEIVE_TIMEOUT_MS, connect, eventually, read_available
from pulsar.schema import StringSchema
from test_compaction import batching, compact, compacted_reader, send_batched
from test_schemas import ID, NOTE, avro

pytestmark = pytest.mark.ours("it needs two regions")

NAMESPACE = "public/shared"


@pytest.fixture(scope="module")
def regions():
    with local_cluster("--regions", "east,west", "--bookies", "1") as cluster:
        cluster.admin("east").put(f"namespaces/{NAMESPACE}", {"replication_clusters": ["east", "west"]})
        eventually(lambda: cluster.admin("west").get(f"namespaces/{NAMESPACE}"))
        yield cluster


@pytest.fixture
def clients(regions):
    east_url, west_url = (regions.region(name)["serviceUrl"] for name in ("east", "west"))
    with closing(connect(east_url)) as east, closing(connect(west_url)) as west:
        yield east, west


def test_each_region_decodes_what_the_other_wrote_with_its_own_schema(clients):
    topic = f"persistent://{NAMESPACE}/orders"
    east, west = clients
    east.create_producer(topic, schema=avro(ID)).send({"id": 1})
    west.create_producer(topic, schema=avro(NOTE, ID)).send({"note": "new", "id": 2})
    for client in clients:
        reader = client.create_reader(topic, pulsar.MessageId.earliest, schema=avro(NOTE, ID))
        values = [reader.read_next(RECEIVE_TIMEOUT_MS).value() for _ in range(2)]
        assert sorted(values, key=lambda value: value["id"]) == [{"note": "none", "id": 1}, {"note": "new", "id": 2}]
        with pytest.raises(pulsar.IncompatibleSchema):
            client.create_producer(topic, schema=StringSchema())


def test_a_compacted_reader_comes_to_the_last_id_though_that_write_has_lost(regions, clients):
    single, batched = (f"persistent://{NAMESPACE}/{name}" for name in ("single", "batched"))
    east, west = clients
    replicators = regions.processes("east", "replicator")
    regions.kill(replicators)
    east.create_producer(single).send(b"loser", partition_key="a")
    send_batched(batching(east, batched), [("a", b"loser")])
    first_ids = {topic: west.create_producer(topic).send(b"winner", partition_key="a") for topic in (single, batched)}
    regions.restart(replicators)

    for topic, first_id in first_ids.items():
        log = west.create_reader(topic, pulsar.MessageId.earliest)
        _, loser = (log.read_next(RECEIVE_TIMEOUT_MS) for _ in range(2))
        compact(regions.admin("west"), topic)
        messages = read_available(compacted_reader(west, topic, first_id, start_message_id_inclusive=True))
        assert [(message.partition_key(), message.data()) for message in messages] == [("a", b"winner"), ("", b"")]
        assert messages[-1].message_id() == loser.message_id()
        assert [message.data() for message in read_available(compacted_reader(west, topic))] == [b"winner"]

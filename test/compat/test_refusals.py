import socket
import struct
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlparse

import pulsar
import pytest
from harness import data_of, eventually, path_of, receive

# "Not allowed" is the refusal that clients report at once. They retry most others until they time out.


@pytest.mark.parametrize("kind", ["Failover", "KeyShared"])
def test_a_subscription_type_that_is_not_built_is_refused(client, topic, kind):
    with pytest.raises(pulsar.NotAllowedError):
        client.subscribe(topic, "s", consumer_type=getattr(pulsar.ConsumerType, kind))


def test_a_send_that_is_not_built_fails_instead_of_being_repeated_for_ever(client, topic):
    with pytest.raises(pulsar.ProducerFenced):
        client.create_producer(topic).send(b"later", deliver_after=timedelta(hours=1))
    assert not client.create_reader(topic, pulsar.MessageId.earliest).has_message_available()


def test_a_non_persistent_topic_is_refused(client):
    with pytest.raises(pulsar.NotAllowedError):
        client.create_producer("non-persistent://public/default/fleeting")


def test_a_namespace_that_does_not_exist_is_refused(client):
    with pytest.raises(pulsar.TopicNotFound):
        client.create_producer("persistent://public/missing/topic")


def test_an_admin_call_that_is_not_built_says_so(admin, topic):
    admin.put(path_of(topic))
    response = admin.request("PUT", f"{path_of(topic)}/compaction")
    assert not response.ok
    assert "not supported" in response.json()["reason"]


@pytest.mark.parametrize(
    "frame",
    [struct.pack(">II", 1 << 30, 8), struct.pack(">II", 8, 100) + bytes(4), struct.pack(">II", 8, 4) + b"\xff" * 4],
    ids=["oversized", "command-longer-than-frame", "not-protobuf"],
)
def test_a_bad_frame_closes_that_connection_alone_and_is_logged(one_region, client, admin, topic, frame):
    consumer = client.subscribe(topic, "s")
    producer = client.create_producer(topic)
    owner_url = admin.owner_url(topic)
    [owner] = [broker for broker in one_region.processes("east", "broker") if broker["serviceUrl"] == owner_url]

    with socket.create_connection(("127.0.0.1", urlparse(owner_url).port), timeout=30) as connection:
        own_address = "127.0.0.1:%d" % connection.getsockname()[1]
        connection.sendall(frame)
        while connection.recv(4096):
            pass

    def is_logged():
        assert own_address in Path(owner["log"]).read_text()

    eventually(is_logged, 10)
    producer.send(b"still here")
    assert data_of(receive(consumer, 1)) == [b"still here"]

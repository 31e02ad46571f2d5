import socket
import struct
from pathlib import Path
from urllib.parse import urlparse

import pulsar
import pytest
from harness import data_of, eventually, receive


def test_a_namespace_that_does_not_exist_is_refused(client):
    with pytest.raises(pulsar.TopicNotFound):
        client.create_producer("persistent://public/missing/topic")


@pytest.mark.ours("Pulsar has functions")
def test_an_admin_call_that_is_not_built_says_so(admin):
    response = admin.request("GET", "functions/public/default")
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

    with socket.create_connection(("127.0.0.1", urlparse(owner_url).port), timeout=30) as connection:
        own_address = "127.0.0.1:%d" % connection.getsockname()[1]
        connection.sendall(frame)
        while connection.recv(4096):
            pass

    def is_logged():
        assert any(own_address in Path(broker["log"]).read_text() for broker in one_region.processes("east", "broker"))

    eventually(is_logged)
    producer.send(b"still here")
    assert data_of(receive(consumer, 1)) == [b"still here"]

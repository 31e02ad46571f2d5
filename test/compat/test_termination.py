import pulsar
import pytest
from harness import data_of, path_of, receive, send_all


def test_a_terminated_topic_can_be_read_to_its_end_and_takes_no_new_producer(client, admin, topic):
    client.subscribe(topic, "s").close()
    producer = client.create_producer(topic)
    last = send_all(producer, [b"a", b"b"])[-1]
    producer.close()

    expected = {"ledgerId": last.ledger_id(), "entryId": last.entry_id()}
    for _ in ["the first time", "again, after an unload"]:
        assert admin.post(f"{path_of(topic)}/terminate").items() >= expected.items()
        admin.unload(topic)
        assert admin.get(f"{path_of(topic)}/internalStats")["state"] == "Terminated"
    with pytest.raises(pulsar.TopicTerminated):
        client.create_producer(topic)
    assert data_of(receive(client.subscribe(topic, "s"), 2)) == [b"a", b"b"]


def test_a_connected_producer_is_told_that_the_topic_has_been_terminated(client, admin, topic):
    producer = client.create_producer(topic)
    producer.send(b"in time")
    admin.post(f"{path_of(topic)}/terminate")
    with pytest.raises(pulsar.TopicTerminated):
        producer.send(b"too late")


def test_a_partitioned_topic_is_terminated_through_its_partitions(client, admin, topic):
    admin.put(f"{path_of(topic)}/partitions", 2)
    producer = client.create_producer(f"{topic}-partition-1")
    last = producer.send(b"a")
    producer.close()

    assert admin.request("POST", f"{path_of(topic)}/terminate").status_code == 405
    last_ids = admin.post(f"{path_of(topic)}/terminate/partitions")
    assert {index: id["entryId"] for index, id in last_ids.items()} == {"0": -1, "1": last.entry_id()}
    for index in range(2):
        assert admin.get(f"{path_of(topic)}-partition-{index}/internalStats")["state"] == "Terminated"


def test_terminating_needs_a_topic_of_the_right_kind(admin, topic):
    assert admin.request("POST", f"{path_of(topic)}/terminate").status_code == 404
    admin.put(path_of(topic))
    assert admin.request("POST", f"{path_of(topic)}/terminate/partitions").status_code == 405

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pulsar
import pytest
from harness import connect, data_of, eventually, path_of, read_available

Mode = pulsar.ProducerAccessMode


def stored(client, topic):
    return data_of(read_available(client.create_reader(topic, pulsar.MessageId.earliest)))


def await_waiting(admin, topic, count):
    def are_waiting():
        assert admin.stats(topic)["waitingPublishers"] == count

    eventually(are_waiting)


def test_an_exclusive_producer_keeps_others_out_until_it_closes(client, admin, topic):
    first = client.create_producer(topic, access_mode=Mode.Exclusive, properties={"host": "a"})
    with pytest.raises(pulsar.ProducerFenced):
        client.create_producer(topic, access_mode=Mode.Exclusive)
    with pytest.raises(pulsar.ProducerBusy):
        client.create_producer(topic)
    stats = admin.stats(topic)
    assert [(one["accessMode"], one["metadata"]) for one in stats["publishers"]] == [("Exclusive", {"host": "a"})]
    assert stats["topicEpoch"] == 0

    first.send(b"first")
    first.close()
    client.create_producer(topic, access_mode=Mode.Exclusive).send(b"second")
    assert admin.stats(topic)["topicEpoch"] == 1
    assert stored(client, topic) == [b"first", b"second"]


def test_an_exclusive_producer_is_refused_while_a_shared_one_is_connected(client, topic):
    with closing(client.create_producer(topic)), pytest.raises(pulsar.ProducerFenced):
        client.create_producer(topic, access_mode=Mode.Exclusive)


def test_waiting_producers_get_the_topic_in_the_order_in_which_they_came(client, admin, topic):
    def send_in_turn(payload):
        with closing(client.create_producer(topic, access_mode=Mode.WaitForExclusive)) as producer:
            producer.send(payload)

    with ThreadPoolExecutor() as threads:
        with closing(client.create_producer(topic)) as holder:
            turns = []
            for payload in [b"second", b"third"]:
                turns.append(threads.submit(send_in_turn, payload))
                await_waiting(admin, topic, len(turns))
            holder.send(b"first")
        for turn in turns:
            turn.result(60)
    assert stored(client, topic) == [b"first", b"second", b"third"]


@pytest.mark.parametrize("mode", [Mode.Exclusive, Mode.WaitForExclusive], ids=["Exclusive", "WaitForExclusive"])
def test_an_exclusive_producer_keeps_its_epoch_through_an_unload(client, admin, topic, mode):
    producer = client.create_producer(topic, access_mode=mode)
    producer.send(b"before")
    admin.unload(topic)
    producer.send(b"after")
    assert admin.stats(topic)["topicEpoch"] == 0
    assert stored(client, topic) == [b"before", b"after"]


def test_fencing_ends_the_exclusive_producer_and_those_that_wait(client, admin, topic):
    old = client.create_producer(topic, access_mode=Mode.Exclusive)
    old.send(b"old")
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(client.create_producer, topic, access_mode=Mode.WaitForExclusive)
        await_waiting(admin, topic, 1)
        new = client.create_producer(topic, access_mode=Mode.ExclusiveWithFencing)
        with pytest.raises(pulsar.ProducerFenced):
            waiter.result(60)
    new.send(b"new")
    with pytest.raises(pulsar.ProducerFenced):
        old.send(b"too late")
    assert stored(client, topic) == [b"old", b"new"]


def test_the_epoch_and_a_termination_survive_the_owner_being_killed(lone_region):
    topic, ended = "persistent://public/default/led", "persistent://public/default/ended"
    admin = lone_region.admin("east")
    with closing(connect(lone_region.region("east")["serviceUrl"])) as client:
        client.create_producer(topic, access_mode=Mode.Exclusive).close()
        leader = client.create_producer(topic, access_mode=Mode.Exclusive, send_timeout_millis=0)
        admin.put(path_of(ended))
        admin.post(f"{path_of(ended)}/terminate")

        brokers = lone_region.processes("east", "broker")
        lone_region.kill(brokers)
        lone_region.restart(brokers)

        assert eventually(lambda: admin.stats(topic))["topicEpoch"] == 1
        leader.send(b"still the leader")
        assert eventually(lambda: admin.get(f"{path_of(ended)}/internalStats"))["state"] == "Terminated"

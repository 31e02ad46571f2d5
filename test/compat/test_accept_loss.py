import subprocess
from pathlib import Path

import pulsar
from harness import MAIN, connect, data_of, eventually, read_available, receive


def test_after_an_accepted_loss_readers_and_consumers_get_the_rest(lone_region, topic):
    admin = lone_region.admin("east")
    # Or the bucket would have it all.
    lone_region.kill(lone_region.processes("east", "offloader"))
    client = connect(lone_region.region("east")["serviceUrl"])
    try:
        producer = client.create_producer(topic)
        for data in [b"doomed first", b"one", b"doomed middle", b"two", b"doomed last"]:
            producer.send(data)
        producer.close()
        admin.unload(topic)

        bookies = lone_region.processes("east", "bookie")

        def logs():
            return [log for bookie in bookies for log in Path(bookie["dataDir"], "entry-logs").iterdir()]

        def all_flushed():
            assert sum(b"doomed last" in log.read_bytes() for log in logs()) == len(bookies)

        eventually(all_flushed)
        # One that was killed before the end of its checkpoint would take good copies from its journal.
        lone_region.stop(bookies)
        for log in logs():
            log.write_bytes(log.read_bytes().replace(b"doomed", b"rotten"))
        lone_region.restart(bookies)

        def is_accepted():
            command = ["node", MAIN, "bookie", "accept-loss", "--yes", "--admin-url", admin.url]
            assert "Gave up 3 entries (1, 3, 5)" in subprocess.run(command, capture_output=True, text=True).stdout

        consumer = client.subscribe(topic, "s", initial_position=pulsar.InitialPosition.Earliest)
        eventually(is_accepted)
        messages = receive(consumer, 2)
        assert data_of(messages) == [b"one", b"two"]
        for message in messages:
            consumer.acknowledge(message)
        admin.await_backlog(topic, "s", 0)
        assert data_of(read_available(client.create_reader(topic, pulsar.MessageId.earliest))) == [b"one", b"two"]
        assert not client.create_reader(topic, pulsar.MessageId.latest).has_message_available()

        client.create_producer(topic).send(b"three")
        assert data_of(receive(consumer, 1)) == [b"three"]
    finally:
        client.close()

import os

import pulsar
from harness import connect, eventually, path_of, receive

MESSAGE_BYTES = 256 << 10
DISK_MEGABYTES = 64
FULL = (pulsar.ProducerBlockedQuotaExceededException, pulsar.ProducerBlockedQuotaExceededError)


def test_full_bookies_refuse_sends_while_consumers_go_on_and_take_them_again_after_a_deletion(lone_region, topic):
    cluster = lone_region
    admin = cluster.admin("east")
    bookies = cluster.processes("east", "bookie")
    cluster.kill(bookies)
    cluster.restart(bookies, GEMINGA_DISK_MEGABYTES=str(DISK_MEGABYTES), GEMINGA_WRITE_CACHE_MEGABYTES="16")

    def is_small():
        listed = admin.get("storage")["bookies"]
        assert [(bookie["state"], bookie["capacityBytes"] >> 20) for bookie in listed] == [("writable", DISK_MEGABYTES)] * 3

    eventually(is_small)
    client = connect(cluster.region("east")["serviceUrl"])
    try:
        client.subscribe(topic, "s").close()
        producer = client.create_producer(topic, send_timeout_millis=60_000)
        confirmed = 0
        try:
            while confirmed * MESSAGE_BYTES < 2 * (DISK_MEGABYTES << 20):
                producer.send(os.urandom(MESSAGE_BYTES), properties={"number": str(confirmed)})
                confirmed += 1
            raise AssertionError("the bookies took twice what their disks hold")
        except FULL:
            assert confirmed > 0

        def is_reported():
            health = admin.request("GET", "brokers/health")
            assert health.status_code == 503
            assert "are full" in health.json()["reason"]

        eventually(is_reported)

        # The refused send may have been stored after all.
        admin.unload(topic)
        stored = admin.stats(topic)["subscriptions"]["s"]["msgBacklog"]
        assert stored in (confirmed, confirmed + 1)
        consumer = client.subscribe(topic, "s", receiver_queue_size=4)
        for number in range(stored):
            [message] = receive(consumer, 1)
            assert message.properties() == {"number": str(number)}
            consumer.acknowledge(message)
        admin.await_backlog(topic, "s", 0)
        consumer.close()
    finally:
        client.close()

    # The acks are on the full bookies, and not only in the broker's memory.
    brokers = cluster.processes("east", "broker")
    cluster.kill(brokers)
    cluster.restart(brokers)
    admin.await_backlog(topic, "s", 0)

    admin.call("DELETE", f"{path_of(topic)}?force=true")

    def is_healthy():
        assert admin.request("GET", "brokers/health").ok

    eventually(is_healthy, 120)
    client = connect(cluster.region("east")["serviceUrl"])
    try:
        consumer = client.subscribe(topic, "s")
        client.create_producer(topic).send(b"room again")
        assert receive(consumer, 1)[0].data() == b"room again"
    finally:
        client.close()

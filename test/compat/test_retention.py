import pulsar
import pytest

from harness import data_of, eventually, path_of, read_available, receive

KILOBYTE = b"x" * 1000
KEEP_NOTHING = {"retentionTimeInMinutes": 0, "retentionSizeInMB": 0}


@pytest.fixture
def topic(namespace):
    return f"persistent://{namespace}/t"


def subscribe(client, topic, name="s", **options):
    return client.subscribe(topic, name, initial_position=pulsar.InitialPosition.Earliest, **options)


def send_each(client, topic, payloads):
    producer = client.create_producer(topic)
    ids = [producer.send(payload) for payload in payloads]
    producer.close()
    return ids


def held(client, topic):
    reader = client.create_reader(topic, pulsar.MessageId.earliest)
    messages = read_available(reader)
    reader.close()
    return data_of(messages)


def await_refusal(client, topic, error):
    def is_refused():
        try:
            client.create_producer(topic).close()
        except error:
            return
        raise AssertionError("a producer was accepted")

    eventually(is_refused)


def await_acceptance(client, topic):
    def is_accepted():
        try:
            send_each(client, topic, [b"accepted"])
        except pulsar.PulsarException as error:
            raise AssertionError(error)

    eventually(is_accepted)


def test_retention_removes_only_what_every_subscription_has_acknowledged(client, admin, namespace, topic):
    admin.post(f"namespaces/{namespace}/retention", KEEP_NOTHING)
    for name in ["fast", "slow"]:
        subscribe(client, topic, name).close()
    for payloads in [[b"a", b"b"], [b"c", b"d"], [b"e"]]:
        send_each(client, topic, payloads)
        admin.unload(topic)
    for name, count, left in [("fast", 5, 0), ("slow", 3, 2)]:
        consumer = subscribe(client, topic, name)
        consumer.acknowledge_cumulative(receive(consumer, count)[-1])
        consumer.close()
        admin.await_backlog(topic, name, left)

    def is_trimmed():
        admin.post(f"{path_of(topic)}/trim")
        assert held(client, topic) == [b"c", b"d", b"e"]

    eventually(is_trimmed)
    assert data_of(receive(subscribe(client, topic, "new"), 3)) == [b"c", b"d", b"e"]


def test_a_topic_goes_on_after_everything_is_removed(client, admin, namespace, topic):
    admin.post(f"namespaces/{namespace}/retention", KEEP_NOTHING)
    [old] = send_each(client, topic, [b"a"])
    admin.unload(topic)

    def is_empty():
        admin.post(f"{path_of(topic)}/trim")
        assert admin.stats(topic)["storageSize"] == 0

    eventually(is_empty)
    assert held(client, topic) == []
    consumer = subscribe(client, topic)
    [new] = send_each(client, topic, [b"b"])
    assert (new.ledger_id(), new.entry_id()) > (old.ledger_id(), old.entry_id())
    assert data_of(receive(consumer, 1)) == [b"b"]


def test_messages_are_expired_by_age_for_one_subscription_or_all(client, admin, topic):
    for name in ["one", "other"]:
        subscribe(client, topic, name).close()
    send_each(client, topic, [b"a", b"b", b"c"])

    def has_expired(path, name):
        admin.request("POST", f"{path_of(topic)}/{path}/expireMessages/1")
        stats = admin.stats(topic)["subscriptions"][name]
        assert (stats["msgBacklog"], stats["totalMsgExpired"]) == (0, 3)

    eventually(lambda: has_expired("subscription/one", "one"))
    assert admin.stats(topic)["subscriptions"]["other"]["msgBacklog"] == 3
    eventually(lambda: has_expired("all_subscription", "other"))
    send_each(client, topic, [b"d"])
    assert data_of(receive(subscribe(client, topic, "other"), 1)) == [b"d"]
    assert held(client, topic) == [b"a", b"b", b"c", b"d"]


def test_messages_are_expired_through_an_id(client, admin, topic):
    subscribe(client, topic).close()
    _, b, _, _ = send_each(client, topic, [b"a", b"b", b"c", b"d"])
    admin.post(f"{path_of(topic)}/subscription/s/expireMessages", {"ledgerId": b.ledger_id(), "entryId": b.entry_id()})
    admin.await_backlog(topic, "s", 2)
    assert data_of(receive(subscribe(client, topic), 2)) == [b"c", b"d"]


def test_a_ttl_expires_a_backlog(client, admin, namespace, topic):
    admin.post(f"namespaces/{namespace}/messageTTL", 1)
    subscribe(client, topic).close()
    send_each(client, topic, [b"a", b"b"])
    admin.await_backlog(topic, "s", 0, timeout_s=150)


def test_stats_give_the_size_of_each_backlog_and_the_quotas(client, admin, namespace, topic):
    admin.post(f"namespaces/{namespace}/backlogQuota", {"limitSize": 1_000_000, "policy": "producer_exception"})
    subscribe(client, topic, "slow").close()
    consumer = subscribe(client, topic, "fast")
    send_each(client, topic, [KILOBYTE] * 10)
    consumer.acknowledge_cumulative(receive(consumer, 7)[-1])
    admin.await_backlog(topic, "fast", 3)
    stats = admin.get(f"{path_of(topic)}/stats?subscriptionBacklogSize=true")
    assert 10_000 < stats["backlogSize"] == stats["subscriptions"]["slow"]["backlogSize"] < 12_000
    assert 3_000 < stats["subscriptions"]["fast"]["backlogSize"] < 3_600
    assert (stats["backlogQuotaLimitSize"], stats["backlogQuotaLimitTime"]) == (1_000_000, -1)


@pytest.mark.parametrize(
    "policy, error",
    [
        ("producer_exception", pulsar.ProducerBlockedQuotaExceededException),
        ("producer_request_hold", pulsar.ProducerBlockedQuotaExceededError),
    ],
)
def test_a_size_quota_refuses_producers_until_the_backlog_is_consumed(client, admin, namespace, topic, policy, error):
    consumer = subscribe(client, topic)
    send_each(client, topic, [KILOBYTE] * 5)
    admin.post(f"namespaces/{namespace}/backlogQuota", {"limitSize": 3000, "policy": policy})
    await_refusal(client, topic, error)
    consumer.acknowledge_cumulative(receive(consumer, 5)[-1])
    await_acceptance(client, topic)


def closed_producer(client, admin, namespace, topic, policy):
    producer = client.create_producer(topic, send_timeout_millis=0)
    for _ in range(5):
        producer.send(KILOBYTE)
    admin.post(f"namespaces/{namespace}/backlogQuota", {"limitSize": 3000, "policy": policy})

    def is_closed():
        assert admin.stats(topic)["publishers"] == []

    eventually(is_closed)
    return producer


def test_producer_request_hold_keeps_a_send_until_there_is_room(client, admin, namespace, topic):
    consumer = subscribe(client, topic)
    producer = closed_producer(client, admin, namespace, topic, "producer_request_hold")
    results = []
    producer.send_async(b"held", lambda result, _: results.append(result))
    await_refusal(client, topic, pulsar.ProducerBlockedQuotaExceededError)
    assert results == []
    consumer.acknowledge_cumulative(receive(consumer, 5)[-1])
    assert data_of(receive(consumer, 1)) == [b"held"]


def test_producer_exception_fails_a_send(client, admin, namespace, topic):
    subscribe(client, topic).close()
    producer = closed_producer(client, admin, namespace, topic, "producer_exception")
    with pytest.raises(pulsar.ProducerBlockedQuotaExceededException):
        producer.send(b"refused")
    admin.await_backlog(topic, "s", 5)


def test_eviction_by_size_keeps_the_newest_messages(client, admin, namespace, topic):
    subscribe(client, topic).close()
    payloads = [b"%02d" % number + KILOBYTE for number in range(40)]
    send_each(client, topic, payloads)
    admin.post(f"namespaces/{namespace}/backlogQuota", {"limitSize": 10_000, "policy": "consumer_backlog_eviction"})

    def backlog_within_quota():
        stats = admin.stats(topic)
        assert stats["backlogSize"] <= 10_000
        return stats["subscriptions"]["s"]["msgBacklog"]

    count = eventually(backlog_within_quota)
    assert 6 <= count <= 9
    assert data_of(receive(subscribe(client, topic), count)) == payloads[-count:]


def set_age_quota(admin, namespace, policy):
    admin.post(f"namespaces/{namespace}/backlogQuota?backlogQuotaType=message_age", {"limitTime": 1, "policy": policy})


def test_an_age_quota_refuses_producers_or_evicts(client, admin, namespace, topic):
    subscribe(client, topic).close()
    send_each(client, topic, [b"a", b"b"])
    set_age_quota(admin, namespace, "producer_exception")
    await_refusal(client, topic, pulsar.ProducerBlockedQuotaExceededException)
    stats = admin.stats(topic)
    assert stats["oldestBacklogMessageAgeSeconds"] >= 1 and stats["oldestBacklogMessageSubscriptionName"] == "s"
    set_age_quota(admin, namespace, "consumer_backlog_eviction")
    admin.await_backlog(topic, "s", 0)
    await_acceptance(client, topic)

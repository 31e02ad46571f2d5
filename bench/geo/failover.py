"""Counts what a failover repeats and loses, in Geminga and in Pulsar. It exits with status 1 if Geminga does either."""

import argparse
import logging
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import pulsar
from harness import LocalCluster, PulsarCluster, eventually
from pulsar import ConsumerType
from relay import ServiceAddress

NAMESPACE = "public/failover"
TOPIC = f"persistent://{NAMESPACE}/orders"
REGIONS = ["east", "west"]
OWED_SHARE = 100
RATE = 500
# Pulsar moves a replica's cursor to the last of its snapshots, a second apart, that the acks have passed. A slow end
# puts one close to the last ack.
TRICKLE_RATE = 10
FRESH_COUNT = 100
WARM_UP = -1
# A client may drop a message silently, so no last message can show that all have come.
QUIET_S = 15
PATIENCE_S = 300

quiet = logging.getLogger("pulsar")
quiet.setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Habit:
    name: str
    type: ConsumerType
    unacknowledged: range


def habits(count):
    tail = range(count - count // OWED_SHARE, count)
    return [
        Habit("Shared, every 100th unacknowledged", ConsumerType.Shared, range(OWED_SHARE - 1, count, OWED_SHARE)),
        Habit("Exclusive, cumulative, the last 1% unacknowledged", ConsumerType.Exclusive, tail),
        Habit("Shared, all acknowledged", ConsumerType.Shared, range(0)),
    ]


class Subscription:
    """Keeps to its habit until the failover, and then acknowledges nothing and notes all that comes."""

    def __init__(self, name, habit, is_live):
        self.name, self.habit, self.is_live = name, habit, is_live
        self.before, self.after = [], []
        self.has_failed_over = False

    def attach(self, client):
        self.consumer = client.subscribe(
            TOPIC,
            self.name,
            self.habit.type,
            initial_position=pulsar.InitialPosition.Earliest,
            replicate_subscription_state_enabled=True,
            message_listener=self.on_message,
        )

    def on_message(self, consumer, message):
        number = int(message.data())
        if self.has_failed_over:
            self.after.append(number)
            return
        if number != WARM_UP:
            self.before.append(number)
        if number in self.habit.unacknowledged:
            return
        if self.habit.type == ConsumerType.Exclusive:
            consumer.acknowledge_cumulative(message)
        else:
            consumer.acknowledge(message)

    def outcome(self, fresh):
        owed = {*self.habit.unacknowledged, *fresh}
        delivered = owed & set(self.after)
        return {"owed": len(owed), "duplicates": len(self.after) - len(delivered), "lost": len(owed - delivered)}


def send(client, numbers, rate):
    results = []
    with closing(client.create_producer(TOPIC, batching_enabled=False, block_if_queue_full=True)) as producer:
        start = time.monotonic()
        for index, number in enumerate(numbers):
            time.sleep(max(0, start + index / rate - time.monotonic()))
            producer.send_async(b"%d" % number, lambda result, _id: results.append(result))

        def all_answered():
            assert len(results) == len(numbers)

        eventually(all_answered, PATIENCE_S)
    assert set(results) == {pulsar.Result.Ok}, set(results)


def share_namespace(cluster):
    """Pulsar's regions have a configuration store each. Geminga's second one may have heard already."""
    for region in REGIONS:
        response = cluster.admin(region).request("PUT", f"namespaces/{NAMESPACE}", {"replication_clusters": REGIONS})
        assert response.status_code in (204, 409), response.text


def fail_over(cluster, count, ack_age_s):
    east, west = (cluster.region(region) for region in REGIONS)
    kinds = [(habit, is_live) for habit in habits(count) for is_live in (False, True)]
    subscriptions = [Subscription(f"s{index}", *kind) for index, kind in enumerate(kinds)]
    fresh = range(count, count + FRESH_COUNT)

    def all_are_replicated():
        """In Pulsar, a subscription appears in west once a snapshot has completed, and its acks have passed that."""
        send(in_east, [WARM_UP] * TRICKLE_RATE, TRICKLE_RATE)
        assert {one.name for one in subscriptions} <= set(cluster.admin("west").stats(TOPIC)["subscriptions"])

    def all_have_come():
        assert all(len(one.before) >= count for one in subscriptions)

    def all_are_in_west():
        stats = cluster.admin("west").stats(TOPIC)["subscriptions"]
        assert all(stats.get(one.name, {}).get("consumers") for one in subscriptions)

    with ExitStack() as stack:
        address = stack.enter_context(closing(ServiceAddress()))
        address.move_to(east["serviceUrl"])
        urls = (address.url, east["serviceUrl"], west["serviceUrl"])
        moving, in_east, in_west = (pulsar.Client(url, logger=quiet) for url in urls)
        for client in (moving, in_east, in_west):
            stack.callback(client.shutdown)
        share_namespace(cluster)
        for one in subscriptions:
            one.attach(moving if one.is_live else in_east)
        eventually(all_are_replicated, PATIENCE_S)
        trickle_start = count - 2 * (count // OWED_SHARE)
        send(in_east, range(trickle_start), RATE)
        send(in_east, range(trickle_start, count), TRICKLE_RATE)
        eventually(all_have_come, PATIENCE_S)
        time.sleep(ack_age_s)

        cluster.kill(east["processes"])
        for one in subscriptions:
            assert one.before == list(range(count)), f"{one.name} was not given each message once before the failover"
            one.has_failed_over = True
        address.move_to(west["serviceUrl"])
        for one in subscriptions:
            if not one.is_live:
                one.attach(in_west)
        eventually(all_are_in_west, PATIENCE_S)
        send(in_west, fresh, RATE)
        seen = None
        while seen != (seen := sum(len(one.after) for one in subscriptions)):
            time.sleep(QUIET_S)
    return [(one, one.outcome(fresh)) for one in subscriptions]


def measure(kind, count, ack_age_s):
    with tempfile.TemporaryDirectory(prefix="geminga-bench-") as folder:
        cluster = kind(Path(folder))
        try:
            cluster.up("--regions", ",".join(REGIONS), "--bookies", "1")
            return fail_over(cluster, count, ack_age_s)
        finally:
            cluster.down()


def main():
    parser = argparse.ArgumentParser(prog="npm run bench:failover --", description=__doc__)
    parser.add_argument("--messages", type=int, default=5000, help="sent before the failover; at least 100")
    parser.add_argument("--only", choices=["Geminga", "Pulsar"])
    options = parser.parse_args()
    if options.messages < OWED_SHARE:
        parser.error(f"--messages must be at least {OWED_SHARE}")
    # The default action would leave the clusters running.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(130))
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}, Python client {pulsar.__version__}")
    is_exact = True
    for system, kind, ack_age_s in (("Geminga", LocalCluster, 1), ("Pulsar", PulsarCluster, 10)):
        if options.only not in (None, system):
            continue
        print(f"{system}: {options.messages} messages, and east is killed {ack_age_s} s after the last ack")
        for one, outcome in measure(kind, options.messages, ack_age_s):
            figures = ", ".join(f"{name} {value}" for name, value in outcome.items())
            print(f"  {one.habit.name}; {'live' if one.is_live else 'new'} consumer: {figures}")
            is_exact &= system != "Geminga" or outcome["duplicates"] == outcome["lost"] == 0
    if not is_exact:
        sys.exit("MISSED: Geminga is to repeat nothing and lose nothing")


main()

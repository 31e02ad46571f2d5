"""Has a producer on each topic. For each number on standard input, sends that many messages and prints the outcome."""

import logging
import queue
import sys

import pulsar

service_url, topic_count = sys.argv[1], int(sys.argv[2])
# The client's own log goes to standard output, which carries the answers.
quiet = logging.getLogger("pulsar")
quiet.setLevel(logging.CRITICAL)
client = pulsar.Client(service_url, logger=quiet)
producers = [client.create_producer(f"topic-{index}", max_pending_messages=0) for index in range(topic_count)]
results = queue.SimpleQueue()

for line in sys.stdin:
    count = int(line)
    for index in range(count):
        producers[index % topic_count].send_async(bytes(1024), lambda result, _id: results.put(result.name))
    print(*{results.get() for _ in range(count)}, flush=True)
client.close()

"""The broker passes on what it cannot read: compressed, encrypted and chunked messages."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pulsar
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import connect, data_of, eventually, path_of, read_available, receive, send_all

TEXTS = [b"secret number %d " % number * 20 for number in range(50)]


def large(seed, size=11 << 20):
    return random.Random(seed).randbytes(size)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = serialization.Encoding.PEM
    (folder / "public").write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    (folder / "private").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    )
    return pulsar.CryptoKeyReader(str(folder / "public"), str(folder / "private"))


@pytest.mark.parametrize("batching", [False, True], ids=["single", "batched"])
@pytest.mark.parametrize("compression", ["LZ4", "ZLib", "ZSTD", "SNAPPY"])
def test_compressed_messages_arrive_whole_and_are_stored_compressed(client, admin, topic, compression, batching):
    consumer = client.subscribe(topic, "s")
    compression_type = getattr(pulsar.CompressionType, compression)
    send_all(client.create_producer(topic, compression_type=compression_type, batching_enabled=batching), TEXTS)
    assert data_of(receive(consumer, len(TEXTS))) == TEXTS
    assert 0 < admin.stats(topic)["bytesInCounter"] < sum(map(len, TEXTS)) / 2


@pytest.mark.parametrize("batching", [False, True], ids=["single", "batched"])
def test_encrypted_messages_are_read_with_the_key_and_not_without(client, topic, keys, batching):
    reading = client.subscribe(topic, "with", crypto_key_reader=keys)
    blind = client.subscribe(topic, "without", crypto_failure_action=pulsar.ConsumerCryptoFailureAction.CONSUME)
    producer = client.create_producer(topic, encryption_key="k", crypto_key_reader=keys, batching_enabled=batching)
    send_all(producer, TEXTS)
    assert data_of(receive(reading, len(TEXTS))) == TEXTS
    assert b"secret" not in receive(blind, 1)[0].data()


def test_a_namespace_that_requires_encryption_takes_only_those_who_encrypt(one_region, client, admin, namespace, keys):
    topic = f"persistent://{namespace}/private"
    plain = client.create_producer(topic)
    admin.post(f"namespaces/{namespace}/encryptionRequired", True)

    def is_sent_away():
        assert admin.stats(topic)["publishers"] == []

    eventually(is_sent_away)
    plain.close()
    # Pulsar's refusal is one that the client repeats until its time is up.
    url, logger = one_region.region("east")["serviceUrl"], pulsar.ConsoleLogger(pulsar.LoggerLevel.Error)
    with closing(pulsar.Client(url, operation_timeout_seconds=5, logger=logger)) as impatient:
        with pytest.raises(pulsar.PulsarException):
            impatient.create_producer(topic)
    client.create_producer(topic, encryption_key="k", crypto_key_reader=keys).send(b"secret")
    reader = client.create_reader(topic, pulsar.MessageId.earliest, crypto_key_reader=keys)
    assert data_of(read_available(reader)) == [b"secret"]


def test_a_message_over_the_size_limit_goes_in_chunks_and_one_ack_covers_them(client, admin, topic):
    consumer = client.subscribe(topic, "s")
    payload = large(1)
    client.create_producer(topic, chunking_enabled=True).send(payload)
    admin.await_backlog(topic, "s", 3)
    [message] = receive(consumer, 1)
    assert (message.data() == payload) is True
    consumer.acknowledge(message)
    admin.await_backlog(topic, "s", 0)


@pytest.mark.parametrize("kind", ["Shared", "KeyShared"])
def test_the_chunks_of_a_message_go_to_one_of_several_consumers(one_region, client, topic, kind):
    received = []

    def take(consumer, message):
        received.append(hash(message.data()))
        consumer.acknowledge(message)

    def produce(first_seed):
        # With a connection each, the producers' chunks interleave.
        with closing(connect(one_region.region("east")["serviceUrl"])) as own:
            producer = own.create_producer(topic, chunking_enabled=True)
            for seed in [first_seed, first_seed + 1]:
                producer.send(large(seed, 6 << 20), partition_key=str(seed))

    kind = getattr(pulsar.ConsumerType, kind)
    consumers = [client.subscribe(topic, "s", consumer_type=kind, message_listener=take) for _ in range(3)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(produce, [0, 2, 4]))
    expected = sorted(hash(large(seed, 6 << 20)) for seed in range(6))

    def all_came():
        assert sorted(received) == expected

    eventually(all_came)
    for consumer in consumers:
        consumer.close()


@pytest.mark.ours("this client names only the last chunk, and Pulsar sends only that again")
def test_a_negative_ack_brings_back_all_the_chunks_of_a_message(client, topic):
    consumer = client.subscribe(
        topic, "s", consumer_type=pulsar.ConsumerType.Shared, negative_ack_redelivery_delay_ms=100
    )
    payload = large(1, 6 << 20)
    client.create_producer(topic, chunking_enabled=True).send(payload)
    consumer.negative_acknowledge(*receive(consumer, 1))
    [message] = receive(consumer, 1)
    assert (message.data() == payload, message.redelivery_count()) == (True, 1)


@pytest.mark.ours("without its deduplication policy, Pulsar stores a resent chunk twice")
def test_chunks_that_are_resent_after_unloads_are_stored_once(client, admin, topic):
    payloads = [large(seed) for seed in range(3)]
    producer = client.create_producer(topic, chunking_enabled=True, block_if_queue_full=True)
    with ThreadPoolExecutor() as threads:
        sending = threads.submit(send_all, producer, payloads)
        admin.unload(topic)
        admin.unload(topic)
        sending.result(60)
    assert admin.get(f"{path_of(topic)}/internalStats")["numberOfEntries"] == 9
    reader = client.create_reader(topic, pulsar.MessageId.earliest)
    assert [hash(reader.read_next(60_000).data()) for _ in payloads] == list(map(hash, payloads))

package geminga.compat;

import static geminga.compat.Messages.numbers;
import static geminga.compat.Messages.readAll;
import static geminga.compat.Messages.receive;
import static geminga.compat.Messages.sendAll;
import static geminga.compat.Messages.valuesOf;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Base64.getMimeEncoder;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.pulsar.client.api.CompressionType;
import org.apache.pulsar.client.api.ConsumerCryptoFailureAction;
import org.apache.pulsar.client.api.CryptoKeyReader;
import org.apache.pulsar.client.api.EncryptionKeyInfo;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.ProducerAccessMode;
import org.apache.pulsar.client.api.ProducerBuilder;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.PulsarClientException.InvalidMessageException;
import org.apache.pulsar.client.api.PulsarClientException.ProducerBusyException;
import org.apache.pulsar.client.api.PulsarClientException.ProducerFencedException;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.api.SubscriptionType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class ProducerTest extends ClusterCase {
  private record Keys(KeyPair pair) implements CryptoKeyReader {
    static Keys generate() throws GeneralSecurityException {
      var generator = KeyPairGenerator.getInstance("RSA");
      generator.initialize(2048);
      return new Keys(generator.generateKeyPair());
    }

    private static EncryptionKeyInfo pem(String label, byte[] key) {
      var text = "-----BEGIN %s-----\n%s\n-----END %1$s-----\n".formatted(label, getMimeEncoder().encodeToString(key));
      return new EncryptionKeyInfo(text.getBytes(UTF_8), Map.of());
    }

    @Override
    public EncryptionKeyInfo getPublicKey(String name, Map<String, String> metadata) {
      return pem("PUBLIC KEY", pair.getPublic().getEncoded());
    }

    /** The client wants PKCS #1, which follows a header of 26 bytes in the PKCS #8 of a key of this size. */
    @Override
    public EncryptionKeyInfo getPrivateKey(String name, Map<String, String> metadata) {
      var pkcs8 = pair.getPrivate().getEncoded();
      return pem("RSA PRIVATE KEY", Arrays.copyOfRange(pkcs8, 26, pkcs8.length));
    }
  }

  private static byte[] noise(int sizeBytes) {
    var bytes = new byte[sizeBytes];
    new Random(sizeBytes).nextBytes(bytes);
    return bytes;
  }

  private ProducerBuilder<byte[]> chunkingProducer() {
    return client.newProducer().topic(topic).enableBatching(false).enableChunking(true);
  }

  @ParameterizedTest
  @EnumSource(CompressionType.class)
  void compressedMessagesArriveUnchanged(CompressionType compression) throws Exception {
    var values = numbers(0, 20).stream().map(number -> number.repeat(5_000)).toList();
    sendAll(producer().compressionType(compression).create(), values.subList(0, 10));
    sendAll(batchingProducer(5).compressionType(compression).create(), values.subList(10, 20));
    assertEquals(values, valuesOf(readAll(reader())));
    assertEquals(compression == CompressionType.NONE, admin.topics().getStats(topic).getBytesInCounter() > 100_000);
  }

  @Test
  void deduplicationDropsWhatAProducerHasSentBeforeAnUnload() throws Exception {
    useOwnNamespace();
    admin.namespaces().setDeduplicationStatus(namespace, true);
    try (var producer = batchingProducer(5).producerName("till").create()) {
      sendAll(producer, numbers(0, 10));
    }
    admin.topics().unload(topic);

    var producer = producer().producerName("till").create();
    assertEquals(9, producer.getLastSequenceId());
    producer.newMessage().sequenceId(7).value("repeat").send();
    producer.newMessage().sequenceId(10).value("10").send();
    producer().producerName("another").create().newMessage().sequenceId(0).value("11").send();
    assertEquals(numbers(0, 12), valuesOf(readAll(reader())));
  }

  @Test
  void deduplicationKeepsEveryChunkOfAMessage() throws Exception {
    useOwnNamespace();
    admin.namespaces().setDeduplicationStatus(namespace, true);
    var producer = chunkingProducer().chunkMaxMessageSize(1_000).create();
    var consumer = consumer(Schema.BYTES, Exclusive).topic(topic).subscribe();
    for (int sizeBytes : List.of(10_000, 20_000)) {
      producer.send(noise(sizeBytes));
      assertArrayEquals(noise(sizeBytes), receive(consumer).getValue());
    }
  }

  @Test
  void anExclusiveProducerKeepsOthersOutUntilItCloses() throws Exception {
    var first = producer().accessMode(ProducerAccessMode.Exclusive).create();
    assertThrows(ProducerFencedException.class, () -> producer().accessMode(ProducerAccessMode.Exclusive).create());
    assertThrows(ProducerBusyException.class, () -> producer().create());
    first.send("0");
    first.close();
    producer().accessMode(ProducerAccessMode.Exclusive).create().send("1");
    assertEquals(numbers(0, 2), valuesOf(readAll(reader())));
  }

  @Test
  void anExclusiveProducerKeepsItsPlaceThroughAnUnload() throws Exception {
    var producer = producer().accessMode(ProducerAccessMode.Exclusive).create();
    producer.send("0");
    admin.topics().unload(topic);
    producer.send("1");
    assertThrows(ProducerFencedException.class, () -> producer().accessMode(ProducerAccessMode.Exclusive).create());
    assertEquals(numbers(0, 2), valuesOf(readAll(reader())));
  }

  @Test
  void aWaitingProducerStartsWhenTheExclusiveOneCloses() throws Exception {
    var first = producer().accessMode(ProducerAccessMode.WaitForExclusive).create();
    var waiting = producer().accessMode(ProducerAccessMode.WaitForExclusive).createAsync();
    var sent = waiting.thenCompose(second -> second.sendAsync("20"));
    for (var value : numbers(0, 20)) first.send(value);
    assertFalse(waiting.isDone());
    first.close();
    sent.get(PATIENCE_S, SECONDS);
    assertEquals(numbers(0, 21), valuesOf(readAll(reader())));
  }

  @Test
  void aFencingProducerPutsOutTheExclusiveOne() throws Exception {
    var first = producer().accessMode(ProducerAccessMode.Exclusive).create();
    first.send("0");
    var second = producer().accessMode(ProducerAccessMode.ExclusiveWithFencing).create();
    assertThrows(ProducerFencedException.class, () -> first.send("fenced"));
    second.send("1");
    assertEquals(numbers(0, 2), valuesOf(readAll(reader())));
  }

  @Test
  void aMessageAboveTheSizeLimitArrivesWholeInChunks() throws Exception {
    var large = noise(12 << 20);
    var plain = client.newProducer().topic(topic).enableBatching(false).create();
    assertThrows(InvalidMessageException.class, () -> plain.send(large));
    chunkingProducer().create().send(large);
    var consumer = consumer(Schema.BYTES, Exclusive).topic(topic).subscribe();
    var message = receive(consumer);
    assertArrayEquals(large, message.getValue());
    consumer.acknowledge(message);
    eventually(() -> assertEquals(0, subscriptionStats().getMsgBacklog()));
  }

  @ParameterizedTest
  @EnumSource(names = {"Shared", "Key_Shared"})
  void theChunksOfAMessageAllGoToOneConsumer(SubscriptionType type) throws Exception {
    var one = new Inbox();
    var other = new Inbox();
    consumer(type).messageListener(one).subscribe();
    consumer(type).messageListener(other).subscribe();
    awaitReadyConsumers(2);
    var values = numbers(10, 20).stream().map(number -> number.repeat(2_000)).toList();
    sendAll(producer().enableChunking(true).chunkMaxMessageSize(1_000).create(), values);

    Inbox.awaitTotal(10, one, other);
    var all = Stream.concat(one.messages.stream(), other.messages.stream()).map(Message::getValue);
    assertEquals(values, all.sorted().toList());
  }

  @Test
  void encryptedMessagesAreReadableOnlyWithTheKey() throws Exception {
    var keys = Keys.generate();
    producer().addEncryptionKey("key").cryptoKeyReader(keys).create().send("secret");
    var batching = batchingProducer(5).compressionType(CompressionType.LZ4);
    sendAll(batching.addEncryptionKey("key").cryptoKeyReader(keys).create(), numbers(0, 10));

    var consumer = consumer(Shared).cryptoKeyReader(keys).subscribe();
    assertEquals("secret", receive(consumer).getValue());
    assertEquals(numbers(0, 10), valuesOf(receive(consumer, 10)));

    var keyless = consumer(Shared).subscriptionName("keyless").cryptoFailureAction(ConsumerCryptoFailureAction.CONSUME);
    var sealed = receive(keyless.subscribe());
    assertEquals(Set.of("key"), sealed.getEncryptionCtx().orElseThrow().getKeys().keySet());
    assertFalse(sealed.getValue().contains("secret"));
  }

  @Test
  void aReaderStartsAtAChunkedMessage() throws Exception {
    var values = numbers(1, 4).stream().map(number -> number.repeat(3_000)).toList();
    var ids = sendAll(producer().enableChunking(true).chunkMaxMessageSize(1_000).create(), values);
    assertEquals(values, valuesOf(readAll(reader())));
    var fromSecond = reader().startMessageId(ids.get(1)).startMessageIdInclusive();
    assertEquals(values.subList(1, 3), valuesOf(readAll(fromSecond)));
  }

  @Test
  void aPolicyRefusesProducersThatDoNotEncrypt() throws Exception {
    useOwnNamespace();
    admin.namespaces().setEncryptionRequiredStatus(namespace, true);
    var refusal = assertThrows(PulsarClientException.class, () -> producer().create());
    assertTrue(refusal.getMessage().toLowerCase().contains("encrypt"), refusal.getMessage());
    producer().addEncryptionKey("key").cryptoKeyReader(Keys.generate()).create().send("secret");
  }
}

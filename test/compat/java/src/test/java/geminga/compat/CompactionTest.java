package geminga.compat;

import static geminga.compat.Messages.TEXT;
import static geminga.compat.Messages.readAll;
import static geminga.compat.Messages.receive;
import static org.apache.pulsar.client.api.SubscriptionType.Failover;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.apache.pulsar.client.admin.LongRunningProcessStatus;
import org.apache.pulsar.client.admin.PulsarAdminException;
import org.apache.pulsar.client.api.CompressionType;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.ProducerBuilder;
import org.apache.pulsar.client.api.PulsarClientException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class CompactionTest extends ClusterCase {
  /** Sends each {@code key=value}. One with no value is a tombstone. */
  private static List<MessageId> put(ProducerBuilder<String> builder, String... pairs) throws PulsarClientException {
    try (var producer = builder.create()) {
      var receipts =
          Stream.of(pairs)
              .map(pair -> pair.split("="))
              .map(pair -> producer.newMessage().key(pair[0]).value(pair.length > 1 ? pair[1] : null).sendAsync())
              .toList();
      producer.flush();
      return receipts.stream().map(CompletableFuture::join).toList();
    }
  }

  private static List<String> pairsOf(List<Message<String>> messages) {
    return messages.stream().map(message -> message.getKey() + "=" + message.getValue()).toList();
  }

  private List<Message<String>> readCompacted() throws IOException {
    return readAll(reader().readCompacted(true));
  }

  private void compact() throws PulsarAdminException {
    admin.topics().triggerCompaction(topic);
    awaitCompaction(topic);
  }

  private static void awaitCompaction(String topic) {
    eventually(() -> {
      var progress = admin.topics().compactionStatus(topic);
      assertEquals(LongRunningProcessStatus.Status.SUCCESS, progress.status, progress.lastError);
    });
  }

  @Test
  void compactionKeepsTheLastValueOfEachKeyUnderItsId() throws Exception {
    var ids = put(producer(), "a=1", "b=1", "c=1", "a=2", "b=");
    compact();
    put(producer(), "c=2");
    var messages = readCompacted();
    assertEquals(List.of("c=1", "a=2", "c=2"), pairsOf(messages));
    assertEquals(ids.get(3), messages.get(1).getMessageId());
    assertEquals(6, readAll(reader()).size());
  }

  @ParameterizedTest
  @EnumSource(CompressionType.class)
  void compactionReachesInsideBatches(CompressionType compression) throws Exception {
    var large = "x".repeat(5_000);
    put(batchingProducer(3).compressionType(compression), "a=" + large, "b=1", "c=1", "a=2", "d=" + large, "d=");
    compact();
    assertEquals(List.of("b=1", "c=1", "a=2"), pairsOf(readCompacted()));
  }

  @Test
  void aTopicWhoseKeysAreAllDeletedReadsAsEmpty() throws Exception {
    put(producer(), "a=1", "a=");
    compact();
    assertEquals(List.of(), readCompacted());
  }

  @Test
  void aSecondCompactionBuildsOnTheFirstAcrossAnUnload() throws Exception {
    put(producer(), "a=1", "b=1", "c=1", "a=2");
    compact();
    admin.topics().unload(topic);
    put(producer(), "b=", "c=2");
    compact();
    assertEquals(List.of("a=2", "c=2"), pairsOf(readCompacted()));
  }

  @Test
  void aThresholdStartsCompaction() throws Exception {
    useOwnNamespace();
    admin.namespaces().setCompactionThreshold(namespace, 1);
    put(batchingProducer(3), "a=1", "b=1", "a=2");
    eventually(() -> assertEquals(List.of("b=1", "a=2"), pairsOf(readCompacted())));
  }

  @Test
  void aDurableConsumerReadsCompactedAndResumesAfterItsAck() throws Exception {
    put(producer(), "a=1", "b=1", "a=2", "c=1", "c=2");
    compact();
    try (var consumer = consumer(Failover).readCompacted(true).subscribe()) {
      var messages = receive(consumer, 3);
      assertEquals(List.of("b=1", "a=2", "c=2"), pairsOf(messages));
      consumer.acknowledgeCumulative(messages.get(1));
    }
    assertEquals(List.of("c=2"), pairsOf(receive(consumer(Failover).readCompacted(true).subscribe(), 1)));
  }

  @Test
  void aTableViewStartsCompleteAndFollowsChanges() throws Exception {
    put(producer(), "a=1", "b=1", "a=2", "gone=1", "gone=");
    compact();
    put(producer(), "c=1");
    try (var table = client.newTableView(TEXT).topic(topic).create()) {
      assertEquals(Map.of("a", "2", "b", "1", "c", "1").entrySet(), table.entrySet());
      put(producer(), "a=3", "b=");
      table.refresh();
      assertEquals(Map.of("a", "3", "c", "1").entrySet(), table.entrySet());
    }
  }

  @Test
  void aTableViewCoversEveryPartition() throws Exception {
    admin.topics().createPartitionedTopic(topic, 3);
    put(producer(), "a=1", "b=1", "c=1", "a=2", "b=");
    admin.topics().triggerCompaction(topic);
    for (var partition : client.getPartitionsForTopic(topic, false).get()) awaitCompaction(partition);
    try (var table = client.newTableView(TEXT).topic(topic).create()) {
      assertEquals(Map.of("a", "2", "c", "1").entrySet(), table.entrySet());
    }
  }

  @Test
  @Ours("Pulsar keeps one version of a key")
  void aPolicyKeepsTheLastVersionsOfEachKey() throws Exception {
    useOwnNamespace();
    postPolicy("compactionVersions", 2);
    put(batchingProducer(2), "a=1", "b=1", "a=2", "c=1", "a=3", "c=");
    compact();
    assertEquals(List.of("b=1", "a=2", "a=3"), pairsOf(readCompacted()));
  }
}

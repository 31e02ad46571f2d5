package geminga.compat;

import static geminga.compat.Messages.acknowledgeAll;
import static geminga.compat.Messages.numbers;
import static geminga.compat.Messages.receive;
import static geminga.compat.Messages.sendAll;
import static geminga.compat.Messages.valuesOf;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.SubscriptionType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class AckTest extends ClusterCase {
  private static final List<String> ODD = List.of("1", "3", "5", "7", "9");

  private static void acknowledgeEven(Consumer<String> consumer, int count) throws PulsarClientException {
    var even = receive(consumer, count).stream().filter(message -> !ODD.contains(message.getValue()));
    acknowledgeAll(consumer, even.toList());
  }

  @ParameterizedTest
  @EnumSource(SubscriptionType.class)
  void individualAcksSurviveAnUnload(SubscriptionType type) throws Exception {
    publish(numbers(0, 10));
    try (var consumer = consumer(type).subscribe()) {
      acknowledgeEven(consumer, 10);
    }
    assertEquals(ODD, owedAfterUnload(type));
  }

  @ParameterizedTest
  @EnumSource(names = {"Exclusive", "Failover"})
  void aCumulativeAckCoversEverythingUpToIt(SubscriptionType type) throws Exception {
    publish(numbers(0, 10));
    try (var consumer = consumer(type).subscribe()) {
      consumer.acknowledgeCumulative(receive(consumer, 10).get(6));
    }
    assertEquals(numbers(7, 10), owedAfterUnload(type));
  }

  @ParameterizedTest
  @EnumSource(SubscriptionType.class)
  void acksInsideABatchOutliveTheConsumer(SubscriptionType type) throws Exception {
    sendAll(batchingProducer(5).create(), numbers(0, 10));
    try (var consumer = consumer(type).enableBatchIndexAcknowledgment(true).subscribe()) {
      acknowledgeEven(consumer, 10);
    }
    assertEquals(ODD, owed(type));
  }

  @Test
  @Ours("Pulsar forgets acks inside a batch when it unloads a topic")
  void acksInsideABatchSurviveAnUnload() throws Exception {
    sendAll(batchingProducer(5).create(), numbers(0, 10));
    try (var consumer = consumer(Shared).enableBatchIndexAcknowledgment(true).subscribe()) {
      acknowledgeEven(consumer, 10);
    }
    assertEquals(ODD, owedAfterUnload(Shared));
  }

  @Test
  void aCumulativeAckInsideABatchOutlivesTheConsumer() throws Exception {
    sendAll(batchingProducer(5).create(), numbers(0, 10));
    try (var consumer = consumer(Exclusive).enableBatchIndexAcknowledgment(true).subscribe()) {
      consumer.acknowledgeCumulative(receive(consumer, 10).get(6));
    }
    assertEquals(numbers(7, 10), owed(Exclusive));
  }

  @Test
  void groupedAcksShareAReceipt() throws Exception {
    sendAll(batchingProducer(100).create(), numbers(0, 250));
    try (var consumer = consumer(Shared).acknowledgmentGroupTime(100, MILLISECONDS).subscribe()) {
      consumer.acknowledge(receive(consumer, 250).stream().limit(170).map(Message::getMessageId).toList());
    }
    assertEquals(numbers(170, 250), owed(Shared));
  }

  @Test
  void aConsumerAtItsLimitOfUnacknowledgedMessagesIsPassedOverUntilItAcknowledges() throws Exception {
    useOwnNamespace();
    admin.namespaces().setMaxUnackedMessagesPerConsumer(namespace, 10);
    var blocked = consumer(Shared).receiverQueueSize(10).subscribe();
    publish(numbers(0, 10));
    var held = receive(blocked, 10);
    eventually(() -> assertTrue(subscriptionStats().getConsumers().get(0).isBlockedConsumerOnUnackedMsgs()));

    publish(numbers(10, 15));
    try (var other = consumer(Shared).subscribe()) {
      assertEquals(numbers(10, 15), valuesOf(receive(other, 5)));
    }
    acknowledgeAll(blocked, held);
    assertEquals(numbers(10, 15), valuesOf(receive(blocked, 5)));
  }

  @Test
  void aSubscriptionAtItsLimitOfUnacknowledgedMessagesGoesOnOnceTheyAreAcknowledged() throws Exception {
    useOwnNamespace();
    admin.namespaces().setMaxUnackedMessagesPerSubscription(namespace, 10);
    var consumer = consumer(Shared).receiverQueueSize(10).subscribe();
    publish(numbers(0, 10));
    var held = receive(consumer, 10);
    eventually(() -> assertTrue(subscriptionStats().isBlockedSubscriptionOnUnackedMsgs()));
    acknowledgeAll(consumer, held);
    publish(numbers(10, 15));
    assertEquals(numbers(10, 15), valuesOf(receive(consumer, 5)));
  }
}

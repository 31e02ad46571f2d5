package geminga.compat;

import static geminga.compat.Messages.acknowledgeAll;
import static geminga.compat.Messages.numbers;
import static geminga.compat.Messages.receive;
import static geminga.compat.Messages.sendAll;
import static geminga.compat.Messages.sorted;
import static geminga.compat.Messages.valuesOf;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.apache.pulsar.client.api.SubscriptionType.Failover;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.ConsumerEventListener;
import org.apache.pulsar.client.api.PulsarClientException.ConsumerBusyException;
import org.apache.pulsar.client.api.SubscriptionType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class SubscriptionTest extends ClusterCase {
  /** The partitions for which the broker has last said that a consumer is, or is not, the active one. */
  private static final class Notices implements ConsumerEventListener {
    private static final long serialVersionUID = 1;

    final transient Map<Integer, Boolean> isActive = new ConcurrentHashMap<>();

    @Override
    public void becameActive(Consumer<?> consumer, int partition) {
      isActive.put(partition, true);
    }

    @Override
    public void becameInactive(Consumer<?> consumer, int partition) {
      isActive.put(partition, false);
    }

    void await(Map<Integer, Boolean> expected) {
      eventually(() -> assertEquals(expected, isActive));
    }
  }

  private static final int UNPARTITIONED = -1;

  @Test
  void anExclusiveSubscriptionTakesOneConsumerAtATime() throws Exception {
    var first = consumer(Exclusive).subscribe();
    assertThrows(ConsumerBusyException.class, () -> consumer(Exclusive).subscribe());
    publish(numbers(0, 10));
    assertEquals(numbers(0, 10), valuesOf(receive(first, 10)));
    first.close();
    assertEquals(numbers(0, 10), valuesOf(receive(consumer(Exclusive).subscribe(), 10)));
  }

  @Test
  void aConsumerOfAnotherTypeIsRefusedUntilTheSubscriptionIsEmpty() throws Exception {
    var shared = consumer(Shared).subscribe();
    assertThrows(ConsumerBusyException.class, () -> consumer(Failover).subscribe());
    shared.close();
    consumer(Failover).subscribe();
    assertEquals("Failover", subscriptionStats().getType());
  }

  @Test
  void aStandbyIsToldWhenItTakesOverAndGetsWhatWasNotAcknowledged() throws Exception {
    var notices = Map.of("a", new Notices(), "b", new Notices());
    var consumers = new HashMap<String, Consumer<String>>();
    for (var name : notices.keySet()) {
      consumers.put(name, consumer(Failover).consumerName(name).consumerEventListener(notices.get(name)).subscribe());
    }
    // Pulsar chooses by a hash of the names.
    var activeName = subscriptionStats().getActiveConsumerName();
    var standbyName = activeName.equals("a") ? "b" : "a";
    notices.get(activeName).await(Map.of(UNPARTITIONED, true));
    notices.get(standbyName).await(Map.of(UNPARTITIONED, false));

    publish(numbers(0, 10));
    try (var active = consumers.get(activeName)) {
      active.acknowledgeCumulative(receive(active, 10).get(3));
    }
    notices.get(standbyName).await(Map.of(UNPARTITIONED, true));
    assertEquals(numbers(4, 10), valuesOf(receive(consumers.get(standbyName), 6)));
  }

  @Test
  void failoverDealsPartitionsAmongTheConsumersOfTheHighestPriority() throws Exception {
    admin.topics().createPartitionedTopic(topic, 2);
    var low = new Notices();
    var second = new Notices();
    var first = new Notices();
    consumer(Failover).consumerName("a").priorityLevel(1).consumerEventListener(low).subscribe();
    low.await(Map.of(0, true, 1, true));
    consumer(Failover).consumerName("c").consumerEventListener(second).subscribe();
    consumer(Failover).consumerName("b").consumerEventListener(first).subscribe();
    first.await(Map.of(0, true, 1, false));
    second.await(Map.of(0, false, 1, true));
    low.await(Map.of(0, false, 1, false));
  }

  @Test
  void aSharedSubscriptionGivesEachMessageToOneConsumer() throws Exception {
    var one = new Inbox();
    var other = new Inbox();
    consumer(Shared).receiverQueueSize(10).messageListener(one).subscribe();
    consumer(Shared).receiverQueueSize(10).messageListener(other).subscribe();
    awaitReadyConsumers(2);
    sendAll(batchingProducer(5).create(), numbers(0, 300));

    Inbox.awaitTotal(300, one, other);
    var all = Stream.concat(one.messages.stream(), other.messages.stream()).toList();
    assertEquals(numbers(0, 300), sorted(valuesOf(all)));
    assertFalse(one.messages.isEmpty() || other.messages.isEmpty());
  }

  @Test
  void aLowerPriorityGetsOnlyWhatTheHigherHasNoRoomFor() throws Exception {
    var low = consumer(Shared).priorityLevel(1).subscribe();
    var high = consumer(Shared).priorityLevel(0).receiverQueueSize(10).subscribe();
    awaitReadyConsumers(2);
    publish(numbers(0, 15));
    assertEquals(numbers(10, 15), valuesOf(receive(low, 5)));
    assertEquals(numbers(0, 10), valuesOf(receive(high, 10)));
  }

  @Test
  void aConsumerWithNoQueueIsSentOneMessageForEachReceive() throws Exception {
    var unbuffered = consumer(Shared).receiverQueueSize(0).subscribe();
    publish(numbers(0, 5));
    assertEquals("0", unbuffered.receive().getValue());
    assertEquals(numbers(1, 5), valuesOf(receive(consumer(Shared).subscribe(), 4)));
  }

  @ParameterizedTest
  @EnumSource(SubscriptionType.class)
  void aSeekBringsAcknowledgedMessagesBack(SubscriptionType type) throws Exception {
    var ids = publish(numbers(0, 10));
    var consumer = consumer(type).startMessageIdInclusive().subscribe();
    acknowledgeAll(consumer, receive(consumer, 10));
    consumer.seek(ids.get(6));
    assertEquals(numbers(6, 10), valuesOf(receive(consumer, 4)));
  }

  @Test
  void aReaderSeeksByTime() throws Exception {
    publish(numbers(0, 5));
    long timeMs = System.currentTimeMillis() + 1;
    eventually(() -> assertTrue(System.currentTimeMillis() >= timeMs));
    publish(numbers(5, 10));
    var reader = reader().create();
    reader.seek(timeMs);
    assertTrue(reader.hasMessageAvailable());
    assertEquals("5", reader.readNext().getValue());
    reader.seek(System.currentTimeMillis() + 1);
    assertFalse(reader.hasMessageAvailable());
  }
}

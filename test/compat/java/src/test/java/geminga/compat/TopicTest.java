package geminga.compat;

import static geminga.compat.Messages.TEXT;
import static geminga.compat.Messages.acknowledgeAll;
import static geminga.compat.Messages.numbers;
import static geminga.compat.Messages.readAll;
import static geminga.compat.Messages.receive;
import static geminga.compat.Messages.sendAll;
import static geminga.compat.Messages.sorted;
import static geminga.compat.Messages.valuesOf;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Set;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.PulsarClientException.TopicTerminatedException;
import org.apache.pulsar.client.api.SubscriptionInitialPosition;
import org.apache.pulsar.client.api.SubscriptionMode;
import org.apache.pulsar.client.api.SubscriptionType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class TopicTest extends ClusterCase {
  private void publishTo(String name) throws PulsarClientException {
    try (var producer = client.newProducer(TEXT).topic(topicNamed(name)).create()) {
      producer.send(name);
    }
  }

  @ParameterizedTest
  @EnumSource(SubscriptionType.class)
  void aNonPersistentTopicDeliversOnlyToThoseWhoAreConnected(SubscriptionType type) throws Exception {
    topic = "non-" + topic;
    var producer = producer().create();
    producer.send("unheard");
    var consumer = consumer(type).subscribe();
    awaitReadyConsumers(1);
    for (var value : numbers(0, 10)) producer.newMessage().key("key").value(value).send();
    assertEquals(numbers(0, 10), valuesOf(receive(consumer, 10)));
  }

  @Test
  void producersAndConsumersFindNewPartitions() throws Exception {
    admin.topics().createPartitionedTopic(topic, 2);
    var producer = producer().autoUpdatePartitionsInterval(1, SECONDS).create();
    var consumer = consumer(Shared).autoUpdatePartitionsInterval(1, SECONDS).subscribe();
    admin.topics().updatePartitionedTopic(topic, 4);
    eventually(() -> assertEquals(4, producer.getNumOfPartitions()));

    sendAll(producer, numbers(0, 8));
    var messages = receive(consumer, 8);
    assertEquals(numbers(0, 8), sorted(valuesOf(messages)));
    assertEquals(4, messages.stream().map(Message::getTopicName).distinct().count());
  }

  @Test
  void aSubscriptionMissesNothingThatIsSentToANewPartition() throws Exception {
    admin.topics().createPartitionedTopic(topic, 1);
    consumer(Shared).subscribe().close();
    admin.topics().updatePartitionedTopic(topic, 3);
    publish(numbers(0, 6));
    var consumer = consumer(Shared).subscriptionInitialPosition(SubscriptionInitialPosition.Latest).subscribe();
    assertEquals(numbers(0, 6), sorted(valuesOf(receive(consumer, 6))));
  }

  @Test
  void oneConsumerReadsSeveralTopics() throws Exception {
    useOwnNamespace();
    admin.topics().createPartitionedTopic(topicNamed("b"), 2);
    var consumer = consumer(TEXT, Shared).topic(topicNamed("a"), topicNamed("b")).subscribe();
    publishTo("a");
    publishTo("b");
    assertEquals(Set.of("a", "b"), Set.copyOf(valuesOf(receive(consumer, 2))));
  }

  /** The client would poll only after an hour, so it must be the broker that tells it. */
  @Test
  void aRegexConsumerIsToldOfNewTopicsThatMatch() throws Exception {
    useOwnNamespace();
    publishTo("orders-old");
    publishTo("other-old");
    var pattern = topicNamed("orders-.*");
    var consumer = consumer(TEXT, Shared).topicsPattern(pattern).patternAutoDiscoveryPeriod(1, HOURS).subscribe();
    assertEquals("orders-old", receive(consumer).getValue());

    publishTo("other-new");
    publishTo("orders-new");
    assertEquals("orders-new", receive(consumer).getValue());
    admin.topics().createPartitionedTopic(topicNamed("orders-partitioned"), 2);
    publishTo("orders-partitioned");
    assertEquals("orders-partitioned", receive(consumer).getValue());
    for (var other : List.of("other-old", "other-new")) {
      assertEquals(List.of(), admin.topics().getSubscriptions(topicNamed(other)));
    }
  }

  @Test
  void aTerminatedTopicRefusesSendsAndTellsAConsumerThatHasReachedItsEnd() throws Exception {
    var producer = producer().create();
    var ids = sendAll(producer, numbers(0, 5));
    var consumer = consumer(Exclusive).subscribe();
    assertEquals(ids.get(4), admin.topics().terminateTopic(topic));
    assertThrows(TopicTerminatedException.class, () -> producer.send("late"));

    var messages = receive(consumer, 5);
    assertFalse(consumer.hasReachedEndOfTopic());
    acknowledgeAll(consumer, messages);
    eventually(() -> assertTrue(consumer.hasReachedEndOfTopic()));
  }

  @Test
  void aTopicStaysTerminatedThroughAnUnload() throws Exception {
    publish(numbers(0, 5));
    admin.topics().terminateTopic(topic);
    admin.topics().unload(topic);
    assertThrows(TopicTerminatedException.class, () -> producer().create());

    var reader = reader().create();
    for (var value : numbers(0, 5)) assertEquals(value, reader.readNext().getValue());
    eventually(() -> assertTrue(reader.hasReachedEndOfTopic()));
  }

  @Test
  void theLastMessageIdNamesTheLastMessageOfABatch() throws Exception {
    var consumer = consumer(Exclusive).subscribe();
    var last = sendAll(batchingProducer(5).create(), numbers(0, 8)).get(7);
    assertEquals(0, last.compareTo(consumer.getLastMessageIds().get(0)));
    assertEquals(0, last.compareTo(admin.topics().getLastMessageId(topic)));
  }

  @Test
  void aReaderStartsInsideABatchOrAtTheLastMessage() throws Exception {
    var ids = sendAll(batchingProducer(5).create(), numbers(0, 10));
    assertEquals(numbers(8, 10), valuesOf(readAll(reader().startMessageId(ids.get(7)))));
    assertEquals(numbers(7, 10), valuesOf(readAll(reader().startMessageId(ids.get(7)).startMessageIdInclusive())));
    assertEquals(List.of(), readAll(reader().startMessageId(MessageId.latest)));
    publish(List.of(END));
    assertEquals(List.of(END), valuesOf(readAll(reader().startMessageId(MessageId.latest).startMessageIdInclusive())));
  }

  @ParameterizedTest
  @EnumSource(SubscriptionType.class)
  void aNonDurableSubscriptionEndsWithItsConsumer(SubscriptionType type) throws Exception {
    publish(numbers(0, 5));
    for (int life = 0; life < 2; life++) {
      try (var consumer = consumer(type).subscriptionMode(SubscriptionMode.NonDurable).subscribe()) {
        var messages = receive(consumer, 5);
        assertEquals(numbers(0, 5), valuesOf(messages));
        acknowledgeAll(consumer, messages);
      }
      eventually(() -> assertEquals(List.of(), admin.topics().getSubscriptions(topic)));
    }
  }

  @Test
  void onlyTheLastConsumerMayUnsubscribe() throws Exception {
    var leaver = consumer(Shared).subscribe();
    var other = consumer(Shared).subscribe();
    assertThrows(PulsarClientException.class, leaver::unsubscribe);
    other.close();
    leaver.unsubscribe();
    assertEquals(List.of(), admin.topics().getSubscriptions(topic));
  }

  @Test
  void aForcedUnsubscribeDropsTheBacklogOfTheOtherConsumers() throws Exception {
    var latest = consumer(Shared).subscriptionInitialPosition(SubscriptionInitialPosition.Latest);
    var leaver = latest.subscribe();
    latest.subscribe();
    publish(numbers(0, 5));
    leaver.unsubscribe(true);
    eventually(() -> {
      var renewed = subscriptionStats();
      assertNotNull(renewed);
      assertEquals(List.of(1, 0L), List.of(renewed.getConsumers().size(), renewed.getMsgBacklog()));
    });
  }

  @Test
  void aClientWithAnHttpServiceUrlFindsPartitionsAndPatterns() throws Exception {
    useOwnNamespace();
    admin.topics().createPartitionedTopic(topic, 2);
    client.close();
    client = clientBuilder().serviceUrl(ADMIN_URL).build();
    publish(numbers(0, 4));
    var consumer = consumer(TEXT, Shared).topicsPattern(topicNamed("top.*")).subscribe();
    assertEquals(numbers(0, 4), sorted(valuesOf(receive(consumer, 4))));
  }

  /** The client gives up on a request that is unanswered or "not ready" only after its operation time-out. */
  @Test
  @Ours("Pulsar has transactions")
  void transactionsAreRefusedAtOnceAsNotSupported() {
    var builder = clientBuilder().enableTransaction(true).operationTimeout(1, HOURS);
    var refusal = assertThrows(PulsarClientException.class, () -> builder.build().close());
    assertTrue(refusal.getMessage().contains("not supported"), refusal.getMessage());
  }
}

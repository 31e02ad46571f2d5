package geminga.compat;

import static geminga.compat.Messages.TEXT;
import static geminga.compat.Messages.acknowledgeAll;
import static geminga.compat.Messages.numbers;
import static geminga.compat.Messages.receive;
import static geminga.compat.Messages.valuesOf;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.ConsumerBuilder;
import org.apache.pulsar.client.api.DeadLetterPolicy;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.SubscriptionType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class RedeliveryTest extends ClusterCase {
  private ConsumerBuilder<String> impatientConsumer(SubscriptionType type) {
    return consumer(type).negativeAckRedeliveryDelay(10, MILLISECONDS);
  }

  private Consumer<String> deadLetters() throws PulsarClientException {
    return consumer(TEXT, Exclusive).topic(topic + "-" + SUBSCRIPTION + "-DLQ").subscribe();
  }

  private static void assertDelivery(String value, int redeliveryCount, Message<String> message) {
    assertEquals(List.of(value, redeliveryCount), List.of(message.getValue(), message.getRedeliveryCount()));
  }

  @ParameterizedTest
  @EnumSource(names = {"Shared", "Key_Shared"})
  void aNegativeAckBringsThatMessageBackAndCountsIt(SubscriptionType type) throws Exception {
    publish(numbers(0, 5));
    var consumer = impatientConsumer(type).subscribe();
    var message = receive(consumer, 5).get(2);
    for (int count = 1; count <= 3; count++) {
      consumer.negativeAcknowledge(message);
      message = receive(consumer);
      assertDelivery("2", count, message);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"Exclusive", "Failover"})
  void aRequestForRedeliveryRewindsToTheFirstUnacknowledgedMessage(SubscriptionType type) throws Exception {
    publish(numbers(0, 10));
    var consumer = consumer(type).subscribe();
    acknowledgeAll(consumer, receive(consumer, 4));
    for (int round = 0; round < 3; round++) {
      consumer.redeliverUnacknowledgedMessages();
      assertEquals(numbers(4, 7), valuesOf(receive(consumer, 3)));
    }
  }

  @Test
  void anAckTimeOutBringsAMessageBack() throws Exception {
    publish(List.of("forgotten"));
    var consumer = consumer(Shared).ackTimeout(1, SECONDS).ackTimeoutTickTime(100, MILLISECONDS).subscribe();
    assertDelivery("forgotten", 0, receive(consumer));
    assertDelivery("forgotten", 1, receive(consumer));
  }

  @Test
  void aMessageThatKeepsFailingGoesToTheDeadLetterTopic() throws Exception {
    var policy = DeadLetterPolicy.builder().maxRedeliverCount(2).initialSubscriptionName("audit").build();
    var consumer = impatientConsumer(Shared).deadLetterPolicy(policy).subscribe();
    var deadLetters = deadLetters();
    publish(List.of("poison"));
    for (int count = 0; count <= 2; count++) {
      var message = receive(consumer);
      assertDelivery("poison", count, message);
      consumer.negativeAcknowledge(message);
    }

    var letter = receive(deadLetters);
    assertEquals(List.of("poison", topic), List.of(letter.getValue(), letter.getProperty("REAL_TOPIC")));
    eventually(() -> assertEquals(0, subscriptionStats().getMsgBacklog()));
    assertEquals(1, admin.topics().getStats(deadLetters.getTopic()).getSubscriptions().get("audit").getMsgBacklog());
  }

  @Test
  void aRetriedMessageComesBackThroughTheRetryTopicAndThenGoesToTheDeadLetterTopic() throws Exception {
    var policy = DeadLetterPolicy.builder().maxRedeliverCount(2).build();
    var consumer = consumer(Shared).enableRetry(true).deadLetterPolicy(policy).subscribe();
    publish(List.of("poison"));
    var message = receive(consumer);
    for (var attempt : List.of("1", "2")) {
      consumer.reconsumeLater(message, 200, MILLISECONDS);
      message = receive(consumer);
      assertEquals(topic + "-" + SUBSCRIPTION + "-RETRY", message.getTopicName());
      assertEquals(attempt, message.getProperty("RECONSUMETIMES"));
    }
    consumer.reconsumeLater(message, 200, MILLISECONDS);
    assertEquals("poison", receive(deadLetters()).getValue());
  }

  @Test
  @Ours("Pulsar keeps redelivery counts in memory")
  void aRedeliveryCountSurvivesAnUnload() throws Exception {
    publish(List.of("poison"));
    try (var consumer = impatientConsumer(Shared).subscribe()) {
      for (int count = 0; count < 3; count++) consumer.negativeAcknowledge(receive(consumer));
      assertDelivery("poison", 3, receive(consumer));
    }
    admin.topics().unload(topic);
    assertTrue(receive(consumer(Shared).subscribe()).getRedeliveryCount() >= 3);
  }

  @ParameterizedTest
  @EnumSource(SubscriptionType.class)
  @Ours("Pulsar leaves ack time-outs to the client")
  void aPolicyMakesTheBrokerRedeliverWhatWasLeftUnacknowledged(SubscriptionType type) throws Exception {
    useOwnNamespace();
    postPolicy("ackTimeoutMs", 1_000);
    publish(List.of("forgotten"));
    var consumer = consumer(type).subscribe();
    var deliveries = receive(consumer, 2);
    assertEquals(List.of("forgotten", "forgotten"), valuesOf(deliveries));
    consumer.acknowledge(deliveries.get(1));
    assertEquals(0, subscriptionStats().getMsgBacklog());
  }
}

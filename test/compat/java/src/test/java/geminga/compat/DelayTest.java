package geminga.compat;

import static geminga.compat.Messages.numbers;
import static geminga.compat.Messages.readAll;
import static geminga.compat.Messages.receive;
import static geminga.compat.Messages.sendAll;
import static geminga.compat.Messages.valuesOf;
import static java.util.concurrent.TimeUnit.DAYS;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import org.apache.pulsar.client.api.PulsarClientException.NotAllowedException;
import org.apache.pulsar.client.api.SubscriptionType;
import org.apache.pulsar.common.policies.data.DelayedDeliveryPolicies;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class DelayTest extends ClusterCase {
  private static final long DELAY_MS = 3_000;
  /** Pulsar may deliver this much early by default. */
  private static final long TICK_MS = 1_000;

  private static void assertNotBefore(long timeMs) {
    long earlyMs = timeMs - System.currentTimeMillis();
    assertTrue(earlyMs <= 0, "it came " + earlyMs + " ms early");
  }

  @ParameterizedTest
  @EnumSource(names = {"Shared", "Key_Shared"})
  void aDelayedMessageWaitsForItsTimeAndHoldsUpNoOther(SubscriptionType type) throws Exception {
    var consumer = consumer(type).subscribe();
    var producer = producer().create();
    producer.newMessage().value("next year").deliverAfter(365, DAYS).send();
    producer.send("now");
    long dueMs = System.currentTimeMillis() + DELAY_MS;
    producer.newMessage().value("soon").deliverAt(dueMs).send();

    assertEquals(List.of("now", "soon"), valuesOf(receive(consumer, 2)));
    assertNotBefore(dueMs - TICK_MS);
    eventually(() -> assertEquals(1, subscriptionStats().getMsgDelayed()));
  }

  @Test
  void delaysSurviveAnUnload() throws Exception {
    consumer(Shared).subscribe().close();
    var producer = producer().create();
    long dueMs = System.currentTimeMillis() + DELAY_MS;
    producer.newMessage().value("tomorrow").deliverAfter(1, DAYS).send();
    producer.newMessage().value("soon").deliverAt(dueMs).send();
    admin.topics().unload(topic);

    assertEquals("soon", receive(consumer(Shared).subscribe()).getValue());
    assertNotBefore(dueMs - TICK_MS);
  }

  @Test
  @Ours("Pulsar delivers up to a tick early")
  void noMessageArrivesEarly() throws Exception {
    var consumer = consumer(Shared).subscribe();
    var producer = producer().create();
    for (long delayMs = 100; delayMs <= 2_000; delayMs += 100) {
      long dueMs = System.currentTimeMillis() + delayMs;
      producer.newMessage().value(Long.toString(dueMs)).deliverAt(dueMs).sendAsync();
    }
    for (int count = 0; count < 20; count++) assertNotBefore(Long.parseLong(receive(consumer).getValue()));
  }

  @ParameterizedTest
  @EnumSource(names = {"Exclusive", "Failover"})
  void anOrderedSubscriptionIgnoresDelays(SubscriptionType type) throws Exception {
    producer().create().newMessage().value("tomorrow").deliverAfter(1, DAYS).send();
    assertEquals("tomorrow", receive(consumer(type).subscribe()).getValue());
  }

  @Test
  void aPolicyTurnsDelaysOff() throws Exception {
    useOwnNamespace();
    var off = DelayedDeliveryPolicies.builder().active(false).tickTime(TICK_MS).build();
    admin.namespaces().setDelayedDeliveryMessages(namespace, off);
    producer().create().newMessage().value("tomorrow").deliverAfter(1, DAYS).send();
    assertEquals("tomorrow", receive(consumer(Shared).subscribe()).getValue());
  }

  @Test
  void aDelayAboveThePolicysLimitFailsThatSendAlone() throws Exception {
    useOwnNamespace();
    var limit = DelayedDeliveryPolicies.builder().active(true).tickTime(TICK_MS).maxDeliveryDelayInMillis(60_000);
    admin.namespaces().setDelayedDeliveryMessages(namespace, limit.build());
    var producer = producer().create();
    assertThrows(NotAllowedException.class, () -> producer.newMessage().value("x").deliverAfter(1, DAYS).send());
    producer.send(END);
    assertEquals(List.of(END), valuesOf(readAll(reader())));
  }

  @Test
  @Ours("Pulsar 4.2 has no fixed delay")
  void aPolicyDelaysEveryMessage() throws Exception {
    useOwnNamespace();
    postPolicy("delayedDelivery", "{\"active\": true, \"fixedDeliveryDelayInMillis\": " + DELAY_MS + "}");
    var consumer = consumer(Shared).subscribe();
    long dueMs = System.currentTimeMillis() + DELAY_MS;
    sendAll(batchingProducer(5).create(), numbers(0, 10));
    assertEquals("0", receive(consumer).getValue());
    assertNotBefore(dueMs);
    assertEquals(numbers(1, 10), valuesOf(receive(consumer, 9)));
  }
}

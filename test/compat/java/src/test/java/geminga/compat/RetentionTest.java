package geminga.compat;

import static geminga.compat.Messages.acknowledgeAll;
import static geminga.compat.Messages.numbers;
import static geminga.compat.Messages.readAll;
import static geminga.compat.Messages.receive;
import static geminga.compat.Messages.valuesOf;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;
import static org.apache.pulsar.common.policies.data.BacklogQuota.RetentionPolicy.consumer_backlog_eviction;
import static org.apache.pulsar.common.policies.data.BacklogQuota.RetentionPolicy.producer_exception;
import static org.apache.pulsar.common.policies.data.BacklogQuota.RetentionPolicy.producer_request_hold;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import org.apache.pulsar.client.admin.PulsarAdminException;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClientException.ProducerBlockedQuotaExceededException;
import org.apache.pulsar.common.policies.data.BacklogQuota;
import org.apache.pulsar.common.policies.data.RetentionPolicies;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class RetentionTest extends ClusterCase {
  /** Pulsar looks for expired messages once a minute at most. */
  private static final int EXPIRY_PATIENCE_S = 100;
  private static final int QUOTA_BYTES = 10_000;
  private static final String ABOVE_QUOTA = "x".repeat(2 * QUOTA_BYTES);

  @BeforeEach
  void isolatePolicies() throws Exception {
    useOwnNamespace();
  }

  private void setSizeQuota(BacklogQuota.RetentionPolicy action) throws PulsarAdminException {
    var quota = BacklogQuota.builder().limitSize(QUOTA_BYTES).retentionPolicy(action).build();
    admin.namespaces().setBacklogQuota(namespace, quota);
  }

  private void setAgeQuota(int limitS) throws PulsarAdminException {
    var quota = BacklogQuota.builder().limitTime(limitS).retentionPolicy(producer_exception).build();
    admin.namespaces().setBacklogQuota(namespace, quota, BacklogQuota.BacklogQuotaType.message_age);
  }

  /** If Pulsar evicts in the check that first dates a backlog, it blocks a thread that topics share for 30 s. */
  private void awaitDatedBacklog() throws PulsarAdminException {
    setAgeQuota(24 * 60 * 60);
    eventually(() -> assertTrue(admin.topics().getStats(topic).getOldestBacklogMessageAgeSeconds() > 0));
  }

  private void assertRefusedUntilTheBacklogIsCleared(Producer<String> producer) throws PulsarAdminException {
    eventually(() -> assertThrows(ProducerBlockedQuotaExceededException.class, () -> producer.send("probe")));
    admin.topics().skipAllMessages(topic, SUBSCRIPTION);
    eventually(() -> assertDoesNotThrow(() -> producer.send(END)));
  }

  @Test
  void withNoRetentionOnlyWhatASubscriptionStillNeedsIsKept() throws Exception {
    admin.namespaces().setRetention(namespace, new RetentionPolicies(0, 0));
    assertEquals(new RetentionPolicies(0, 0), admin.namespaces().getRetention(namespace));
    consumer(Exclusive).subscribe().close();
    publish(numbers(0, 5));
    admin.topics().unload(topic);
    publish(numbers(5, 10));
    var consumer = consumer(Exclusive).subscribe();
    consumer.acknowledgeCumulative(receive(consumer, 10).get(5));
    consumer.close();
    unloadAfterAcks();

    eventually(EXPIRY_PATIENCE_S, () -> assertNotEquals("0", readAll(reader()).get(0).getValue()));
    assertEquals(numbers(6, 10), owedAfterUnload(Exclusive));
  }

  @Test
  void retentionKeepsAcknowledgedMessages() throws Exception {
    admin.namespaces().setRetention(namespace, new RetentionPolicies(60, 100));
    try (var consumer = consumer(Exclusive).subscribe()) {
      publish(numbers(0, 5));
      acknowledgeAll(consumer, receive(consumer, 5));
    }
    admin.topics().unload(topic);
    assertEquals(numbers(0, 5), valuesOf(readAll(reader())));
  }

  @Test
  void messagesPastTheirTimeToLiveLeaveTheBacklog() throws Exception {
    consumer(Shared).subscribe().close();
    publish(numbers(0, 5));
    assertEquals(5, subscriptionStats().getMsgBacklog());
    admin.namespaces().setNamespaceMessageTTL(namespace, 1);
    eventually(EXPIRY_PATIENCE_S, () -> assertEquals(0, subscriptionStats().getMsgBacklog()));
    admin.namespaces().removeNamespaceMessageTTL(namespace);
    assertEquals(List.of(), owedAfterUnload(Shared));
  }

  @Test
  void aQuotaThatRefusesFailsSendsUntilTheBacklogIsCleared() throws Exception {
    setSizeQuota(producer_exception);
    consumer(Exclusive).subscribe().close();
    var producer = producer().create();
    producer.send(ABOVE_QUOTA);
    assertRefusedUntilTheBacklogIsCleared(producer);
  }

  @Test
  void aQuotaThatHoldsKeepsASendUntilTheBacklogIsConsumed() throws Exception {
    setSizeQuota(producer_request_hold);
    var consumer = consumer(Exclusive).subscribe();
    var producer = producer().sendTimeout(0, SECONDS).create();
    producer.send(ABOVE_QUOTA);
    eventually(() -> assertFalse(producer.isConnected()));

    var held = producer.sendAsync("held");
    var backlog = receive(consumer);
    assertFalse(held.isDone());
    consumer.acknowledge(backlog);
    held.get(PATIENCE_S, SECONDS);
    assertEquals("held", receive(consumer).getValue());
  }

  @Test
  void aQuotaThatEvictsDropsTheOldestOfTheBacklog() throws Exception {
    consumer(Exclusive).subscribe().close();
    var values = numbers(10, 60).stream().map(number -> number.repeat(500)).toList();
    publish(values);
    awaitDatedBacklog();
    setSizeQuota(consumer_backlog_eviction);
    eventually(() -> assertTrue(subscriptionStats().getMsgBacklog() <= 10));

    admin.namespaces().removeBacklogQuota(namespace);
    var kept = owedAfterUnload(Exclusive);
    assertFalse(kept.isEmpty());
    assertEquals(values.subList(values.size() - kept.size(), values.size()), kept);
  }

  @Test
  void aQuotaOnAgeFailsSendsOnceTheBacklogIsOld() throws Exception {
    setAgeQuota(1);
    consumer(Exclusive).subscribe().close();
    var producer = producer().create();
    producer.send("old");
    assertRefusedUntilTheBacklogIsCleared(producer);
  }
}

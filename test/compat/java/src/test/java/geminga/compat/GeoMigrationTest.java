package geminga.compat;

import static geminga.compat.Messages.numbers;
import static geminga.compat.Messages.valuesOf;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.parallel.ResourceAccessMode.READ;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executors;
import org.apache.pulsar.client.api.MessageId;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.ResourceLock;

class GeoMigrationTest extends GeoCase {
  @Test
  @ResourceLock(value = LINK, mode = READ)
  @Ours("it needs the geminga command")
  void busyClientsFollowAMigrationThereAndBackAndMissAndRepeatNothing() throws Exception {
    ADMINS.get(EAST).namespaces().createNamespace(namespace);
    use(clientOf(EAST));
    var shared = new Inbox();
    var cumulative = new CopyOnWriteArrayList<String>();
    var read = new CopyOnWriteArrayList<String>();
    consumer(Shared).isAckReceiptEnabled(false).messageListener(shared).subscribe();
    consumer(Exclusive)
        .subscriptionName("cumulative")
        .isAckReceiptEnabled(false)
        .acknowledgmentGroupTime(100, MILLISECONDS)
        .messageListener((consumer, message) -> {
          cumulative.add(message.getValue());
          consumer.acknowledgeCumulativeAsync(message);
        })
        .subscribe();
    reader().readerListener((reader, message) -> read.add(message.getValue())).create();
    var producer = batchingProducer(4).sendTimeout(0, SECONDS).create();
    var receipts = new CopyOnWriteArrayList<CompletableFuture<MessageId>>();
    var sender = Executors.newSingleThreadScheduledExecutor();
    try {
      sender.scheduleWithFixedDelay(() -> receipts.add(producer.sendAsync("" + receipts.size())), 0, 25, MILLISECONDS);
      for (var target : List.of(WEST, EAST)) {
        Switchboard.call("migrate", namespace, target);
        var sentCount = receipts.size();
        eventually(() -> {
          var stats = ADMINS.get(target).topics().getStats(topic);
          assertEquals(1, stats.getPublishers().size());
          assertEquals(3, stats.getSubscriptions().values().stream().mapToInt(one -> one.getConsumers().size()).sum());
          assertTrue(cumulative.size() > sentCount);
        });
      }
    } finally {
      sender.shutdown();
    }
    assertTrue(sender.awaitTermination(PATIENCE_S, SECONDS));
    var all = numbers(0, receipts.size() + 1);
    receipts.add(producer.sendAsync("" + receipts.size()));
    producer.flush();
    for (var receipt : receipts) receipt.get(PATIENCE_S, SECONDS);
    eventually(() -> assertEquals(List.of(all, all, all), List.of(valuesOf(shared.messages), cumulative, read)));
    awaitReplication();
    assertEquals(all, storedIn(EAST));
  }
}

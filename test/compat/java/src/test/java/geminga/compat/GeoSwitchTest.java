package geminga.compat;

import static geminga.compat.Follower.byParity;
import static geminga.compat.Messages.TEXT;
import static geminga.compat.Messages.numbers;
import static geminga.compat.Messages.receive;
import static geminga.compat.Messages.valuesOf;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.apache.pulsar.client.api.SubscriptionType.Failover;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.parallel.ResourceAccessMode.READ;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.MessageRouter;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.Reader;
import org.apache.pulsar.client.api.SubscriptionType;
import org.apache.pulsar.client.api.TopicMetadata;
import org.apache.pulsar.common.policies.data.TopicStats;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.api.parallel.ResourceLock;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Live clients that change region. */
class GeoSwitchTest extends GeoCase {
  private static final int ROUND = 24;

  private final List<Producer<String>> producers = new ArrayList<>();
  private final List<Follower> followers = new ArrayList<>();
  private final List<Reader<String>> readers = new ArrayList<>();

  private static final class ByParity implements MessageRouter {
    private static final long serialVersionUID = 1;

    @Override
    public int choosePartition(Message<?> message, TopicMetadata metadata) {
      return Integer.parseInt(TEXT.decode(message.getData())) & 1;
    }
  }

  @BeforeEach
  void shareNamespace() throws Exception {
    Switchboard.call("share", namespace);
  }

  @ParameterizedTest
  @EnumSource
  @ResourceLock(value = LINK, mode = READ)
  @Ours("Pulsar's regions replicate no holes, and know nothing of each other's ids")
  void everyConsumerGoesOnExactlyOverAndBack(Route.Way way) throws Exception {
    consumeOverAndBack(way, true);
  }

  @ParameterizedTest
  @EnumSource
  @ResourceLock(LINK)
  @Execution(ExecutionMode.SAME_THREAD)
  @Ours("Pulsar's regions replicate no holes, and know nothing of each other's ids")
  void everyConsumerGoesOnExactlyThoughTheOldRegionIsUnreachable(Route.Way way) throws Exception {
    consumeOverAndBack(way, false);
  }

  @ParameterizedTest
  @EnumSource
  @ResourceLock(value = LINK, mode = READ)
  @Ours("Pulsar delivers both copies")
  void sendsThatHadReplicatedWithoutAReceiptAreDeliveredOnce(Route.Way way) throws Exception {
    resendOverAndBack(way, true);
  }

  @Test
  @ResourceLock(LINK)
  @Ours("Pulsar delivers both copies")
  void sendsThatWereStrandedWithoutAReceiptAreDeliveredOnce() throws Exception {
    resendOverAndBack(Route.Way.AUTO_CLUSTER_FAILOVER, false);
  }

  private void consumeOverAndBack(Route.Way way, boolean isOldRegionReachable) throws Exception {
    try (var route = new Route(way)) {
      use(route.client);
      attachAll();
      var table = client.newTableView(TEXT).topic(topicNamed("batched")).create();
      var contents = new HashMap<String, String>();

      // They stay in east, so that no offset means the same message in both regions.
      var local = numbers(-6, 0);
      send(local, true);
      for (var follower : followers) follower.take(local);
      for (var follower : followers) follower.acknowledgeTheRest();

      for (var start : List.of(0, ROUND)) {
        var values = numbers(start, start + ROUND);
        send(values, false);
        for (var follower : followers) follower.take(values);
        for (var follower : followers) follower.acknowledgeSome();
        var seen = new HashMap<Reader<String>, List<String>>();
        for (var reader : readers) seen.put(reader, read(reader, 6));
        awaitAcksIn(route.region);
        awaitReplication();

        if (!isOldRegionReachable) Switchboard.call("cut_link");
        route.switchOver(isOldRegionReachable);
        for (var follower : followers) follower.expectHeldAgain();
        for (var follower : followers) follower.acknowledgeTheRest();
        awaitAcksIn(route.region);
        for (var reader : readers) {
          seen.get(reader).addAll(read(reader, ROUND - 6));
          assertEquals(byParity(values), byParity(seen.get(reader)), reader.getTopic());
          // East may yet repeat what it alone has.
          if (route.region.equals(WEST)) assertFalse(reader.hasMessageAvailable(), reader.getTopic());
        }
        for (var value : values) contents.put(keyOf(value), value);
        table.refreshAsync().get(PATIENCE_S, SECONDS);
        eventually(() -> assertEquals(contents.entrySet(), table.entrySet()));
        if (!isOldRegionReachable) Switchboard.call("join_link");
      }

      var last = numbers(2 * ROUND, 2 * ROUND + 2);
      send(last, false);
      for (var follower : followers) follower.take(last);
      for (var reader : readers) assertEquals(last, byParity(read(reader, 2)), reader.getTopic());
      awaitReplication();
      awaitAcksIn(WEST);
    } finally {
      if (!isOldRegionReachable) Switchboard.call("join_link");
    }
  }

  private void resendOverAndBack(Route.Way way, boolean isOldRegionReachable) throws Exception {
    try (var route = new Route(way);
        var east = clientOf(EAST);
        var west = clientOf(WEST)) {
      var watchers = new ArrayList<Reader<String>>();
      for (var local : List.of(east, west)) {
        watchers.add(local.newReader(TEXT).topic(topic).startMessageId(MessageId.earliest).create());
      }
      use(route.client);
      var single = producer().sendTimeout(0, SECONDS).create();
      var batching = batchingProducer(4).sendTimeout(0, SECONDS).create();
      var consumer = consumer(SubscriptionType.Shared).subscribe();
      var all = new ArrayList<String>();
      for (var old : watchers) {
        var values = numbers(all.size(), all.size() + 16);
        all.addAll(values);
        eventually(() -> assertEquals(2, ADMINS.get(route.region).topics().getStats(topic).getPublishers().size()));
        awaitReplication();
        if (!isOldRegionReachable) Switchboard.call("cut_link");
        route.mute();
        var receipts = new ArrayList<CompletableFuture<MessageId>>();
        for (var value : values) receipts.add((Integer.parseInt(value) % 2 == 0 ? single : batching).sendAsync(value));
        assertEquals(byParity(values), byParity(read(old, values.size())));
        if (isOldRegionReachable) awaitReplication();
        assertFalse(receipts.stream().anyMatch(CompletableFuture::isDone));

        route.switchOver(isOldRegionReachable);
        for (var receipt : receipts) receipt.get(PATIENCE_S, SECONDS);
        var messages = receive(consumer, values.size());
        assertEquals(byParity(values), byParity(valuesOf(messages)));
        Messages.acknowledgeAll(consumer, messages);
        var other = watchers.get(1 - watchers.indexOf(old));
        assertEquals(byParity(values), byParity(read(other, values.size())));
        if (!isOldRegionReachable) Switchboard.call("join_link");
      }
      awaitReplication();
      single.send(END);
      assertEquals(END, receive(consumer).getValue());
      for (var watcher : watchers) assertEquals(List.of(END), read(watcher, 1));
      for (var region : List.of(EAST, WEST)) {
        var stored = storedIn(region);
        assertEquals(byParity(all), byParity(stored.subList(0, stored.size() - 1)), region);
      }
    } finally {
      if (!isOldRegionReachable) Switchboard.call("join_link");
    }
  }

  /** Each subscription type, each way to acknowledge and a reader, on each kind of topic. */
  private void attachAll() throws Exception {
    ADMINS.get(EAST).topics().createPartitionedTopic(topicNamed("partitioned"), 2);
    for (var kind : List.of("single", "batched", "partitioned")) {
      topic = topicNamed(kind);
      producers.add((kind.equals("single") ? producer() : batchingProducer(4)).messageRouter(new ByParity()).create());
      readers.add(reader().create());
      for (var type : SubscriptionType.values()) {
        follow(type, false);
        if (type == Exclusive || type == Failover) follow(type, true);
      }
    }
  }

  /** With the client's default grouping of acks, under which it drops ids up to its last cumulative ack. */
  private void follow(SubscriptionType type, boolean isCumulative) throws Exception {
    var builder = consumer(type).subscriptionName(type + (isCumulative ? "-cumulative" : ""));
    var consumer = builder.isAckReceiptEnabled(false).acknowledgmentGroupTime(100, MILLISECONDS).subscribe();
    followers.add(new Follower(consumer, topic, isCumulative));
  }

  private void awaitAcksIn(String region) {
    var topics = ADMINS.get(region).topics();
    eventually(() -> {
      var stats = new HashMap<String, TopicStats>();
      for (var kind : List.of("single", "batched")) stats.put(topicNamed(kind), topics.getStats(topicNamed(kind)));
      stats.put(topicNamed("partitioned"), topics.getPartitionedStats(topicNamed("partitioned"), false));
      for (var follower : followers) follower.checkBacklog(stats);
    });
  }

  private void send(List<String> values, boolean isLocal) throws Exception {
    for (var producer : producers) {
      var receipts = new ArrayList<CompletableFuture<MessageId>>();
      for (var value : values) {
        var message = producer.newMessage().value(value);
        receipts.add((isLocal ? message.disableReplication() : message.key(keyOf(value))).sendAsync());
      }
      producer.flush();
      for (var receipt : receipts) receipt.get(PATIENCE_S, SECONDS);
    }
  }

  private static String keyOf(String number) {
    return "key-" + Integer.parseInt(number) % 5;
  }

  /** Leaves out what is only in east: west's ids cannot tell east that a reader has had that. */
  private static List<String> read(Reader<String> reader, int count) throws Exception {
    var values = new ArrayList<String>();
    while (values.size() < count) {
      var message = reader.readNext(PATIENCE_S, SECONDS);
      assertNotNull(message, () -> "only " + values + " came from " + reader.getTopic());
      if (message.getValue().charAt(0) != '-') values.add(message.getValue());
    }
    return values;
  }
}

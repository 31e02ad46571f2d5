package geminga.compat;

import static geminga.compat.Messages.numbers;
import static geminga.compat.Messages.receive;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.mapping;
import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toMap;
import static org.apache.pulsar.client.api.SubscriptionType.Key_Shared;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.pulsar.client.api.BatcherBuilder;
import org.apache.pulsar.client.api.ConsumerBuilder;
import org.apache.pulsar.client.api.KeySharedPolicy;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.PulsarClientException.ConsumerAssignException;
import org.apache.pulsar.client.api.Range;
import org.apache.pulsar.common.util.Murmur3_32Hash;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class KeySharedTest extends ClusterCase {
  private static final List<String> KEYS = numbers(0, 40);
  private static final Range LOWER_HALF = Range.of(0, 32_767);
  private static final Range UPPER_HALF = Range.of(32_768, 65_535);

  private static List<String> keysIn(Range range) {
    return KEYS.stream()
        .filter(key -> range.contains(Murmur3_32Hash.getInstance().makeHash(key.getBytes(UTF_8)) % 65_536))
        .toList();
  }

  /** Sends each value under every key. */
  private static void sendRounds(Producer<String> producer, List<String> values) throws PulsarClientException {
    for (var value : values) {
      for (var key : KEYS) producer.newMessage().key(key).value(value).sendAsync();
    }
    producer.flush();
  }

  private static Map<String, List<String>> byKey(List<Message<String>> messages) {
    return messages.stream().collect(groupingBy(Message::getKey, mapping(Message::getValue, toList())));
  }

  private static Map<String, List<String>> each(Collection<String> keys, List<String> values) {
    return keys.stream().collect(toMap(key -> key, key -> values));
  }

  private ConsumerBuilder<String> sticky(Range range) {
    return consumer(Key_Shared).keySharedPolicy(KeySharedPolicy.stickyHashRange().ranges(range));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void eachKeyGoesToOneConsumerInOrder(boolean isBatched) throws Exception {
    var one = new Inbox();
    var other = new Inbox();
    consumer(Key_Shared).messageListener(one).subscribe();
    consumer(Key_Shared).messageListener(other).subscribe();
    var producer = isBatched ? batchingProducer(120).batcherBuilder(BatcherBuilder.KEY_BASED) : producer();
    sendRounds(producer.create(), numbers(0, 6));

    Inbox.awaitTotal(KEYS.size() * 6, one, other);
    assertFalse(one.messages.isEmpty() || other.messages.isEmpty());
    var all = new HashMap<>(byKey(one.messages));
    all.putAll(byKey(other.messages));
    assertEquals(each(KEYS, numbers(0, 6)), all);
  }

  @Test
  void stickyConsumersGetTheKeysOfTheirRanges() throws Exception {
    var lower = sticky(LOWER_HALF).subscribe();
    var upper = sticky(UPPER_HALF).subscribe();
    sendRounds(producer().create(), numbers(0, 3));
    assertEquals(each(keysIn(LOWER_HALF), numbers(0, 3)), byKey(receive(lower, keysIn(LOWER_HALF).size() * 3)));
    assertEquals(each(keysIn(UPPER_HALF), numbers(0, 3)), byKey(receive(upper, keysIn(UPPER_HALF).size() * 3)));
  }

  @Test
  void aRangeThatOverlapsAnotherIsRefused() throws Exception {
    sticky(LOWER_HALF).subscribe();
    assertThrows(ConsumerAssignException.class, () -> sticky(Range.of(32_767, 40_000)).subscribe());
  }

  @Test
  void keysThatNoRangeCoversWaitForTheirConsumer() throws Exception {
    var lower = sticky(LOWER_HALF).subscribe();
    sendRounds(producer().create(), numbers(0, 3));
    assertEquals(each(keysIn(LOWER_HALF), numbers(0, 3)), byKey(receive(lower, keysIn(LOWER_HALF).size() * 3)));
    var upper = sticky(UPPER_HALF).subscribe();
    assertEquals(each(keysIn(UPPER_HALF), numbers(0, 3)), byKey(receive(upper, keysIn(UPPER_HALF).size() * 3)));
  }

  @Test
  void aStalledConsumerHoldsUpOnlyItsOwnKeys() throws Exception {
    var stalled = sticky(LOWER_HALF).receiverQueueSize(1).subscribe();
    var busy = sticky(UPPER_HALF).subscribe();
    sendRounds(producer().create(), numbers(0, 5));
    assertEquals(each(keysIn(UPPER_HALF), numbers(0, 5)), byKey(receive(busy, keysIn(UPPER_HALF).size() * 5)));
    assertEquals(each(keysIn(LOWER_HALF), numbers(0, 5)), byKey(receive(stalled, keysIn(LOWER_HALF).size() * 5)));
  }

  @Test
  void aKeyMovesToANewConsumerOnlyOnceTheOldOneHasLetGoOfIt() throws Exception {
    var old = consumer(Key_Shared).subscribe();
    var producer = producer().create();
    sendRounds(producer, List.of("held"));
    receive(old, KEYS.size());
    var joiner = consumer(Key_Shared).subscribe();
    sendRounds(producer, List.of("later"));
    for (var key : KEYS) producer.newMessage().key("fresh-" + key).value(END).sendAsync();
    producer.flush();

    assertEquals(END, receive(joiner).getValue());
    old.close();
    var messages = new ArrayList<Message<String>>();
    while (messages.size() < KEYS.size() * 2) {
      var message = receive(joiner);
      if (!message.getValue().equals(END)) messages.add(message);
    }
    assertEquals(each(KEYS, List.of("held", "later")), byKey(messages));
  }

  @Test
  void anOrderingKeyOverridesTheKey() throws Exception {
    var upper = sticky(UPPER_HALF).subscribe();
    var orderingKey = keysIn(UPPER_HALF).get(0).getBytes(UTF_8);
    producer().create().newMessage().key(keysIn(LOWER_HALF).get(0)).orderingKey(orderingKey).value("x").send();
    assertArrayEquals(orderingKey, receive(upper).getOrderingKey());
  }

  @Test
  void aReaderWithARangeGetsOnlyItsKeys() throws Exception {
    sendRounds(producer().create(), numbers(0, 2));
    var reader = reader().keyHashRange(UPPER_HALF).create();
    var messages = new ArrayList<Message<String>>();
    while (messages.size() < keysIn(UPPER_HALF).size() * 2) messages.add(reader.readNext());
    assertEquals(each(keysIn(UPPER_HALF), numbers(0, 2)), byKey(messages));
  }
}

package geminga.compat;

import static geminga.compat.Messages.receive;
import static geminga.compat.Messages.valuesOf;
import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.groupingBy;
import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageIdAdv;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.common.policies.data.TopicStats;

/** A live consumer, and the messages that it has been given and has not acknowledged. */
final class Follower {
  private final Consumer<String> consumer;
  private final String topic;
  private final boolean isCumulative;
  private List<Message<String>> held = List.of();

  Follower(Consumer<String> consumer, String topic, boolean isCumulative) {
    this.consumer = consumer;
    this.topic = topic;
    this.isCumulative = isCumulative;
  }

  /** Odd and even numbers may be in two partitions, so each keep their order only among themselves. */
  static List<String> byParity(List<String> numbers) {
    return numbers.stream().sorted(comparing(number -> Integer.parseInt(number) & 1)).toList();
  }

  void take(List<String> numbers) {
    held = expect(numbers);
  }

  /** It keeps the ids that they had at first. */
  void expectHeldAgain() {
    expect(valuesOf(held));
  }

  /** Leaves holes, or a tail. In batches of four, either splits a batch. */
  void acknowledgeSome() throws PulsarClientException {
    var left = new ArrayList<Message<String>>();
    for (var messages : held.stream().collect(groupingBy(Message::getTopicName)).values()) {
      if (isCumulative) consumer.acknowledgeCumulative(messages.get(5));
      for (var index = 0; index < messages.size(); index++) {
        if (isCumulative ? index > 5 : List.of(1, 4, 5, 6, 7).contains(index)) left.add(messages.get(index));
        else if (!isCumulative) consumer.acknowledge(messages.get(index));
      }
    }
    held = left.stream().sorted(comparing(message -> Integer.parseInt(message.getValue()))).toList();
  }

  void acknowledgeTheRest() throws PulsarClientException {
    for (var messages : held.stream().collect(groupingBy(Message::getTopicName)).values()) {
      if (isCumulative) consumer.acknowledgeCumulative(messages.get(messages.size() - 1));
      else Messages.acknowledgeAll(consumer, messages);
    }
    held = List.of();
  }

  /** The region must owe just the entries of the messages that are held. */
  void checkBacklog(Map<String, TopicStats> statsByTopic) {
    var entries = held.stream().map(message -> (MessageIdAdv) message.getMessageId());
    var count = entries.map(id -> List.of(id.getPartitionIndex(), id.getEntryId())).distinct().count();
    var stats = statsByTopic.get(topic).getSubscriptions().get(consumer.getSubscription());
    assertEquals(count, stats.getMsgBacklog(), toString());
  }

  private List<Message<String>> expect(List<String> numbers) {
    var messages = new ArrayList<Message<String>>();
    assertAll(toString(), () -> {
      messages.addAll(receive(consumer, numbers.size()));
      assertEquals(byParity(numbers), byParity(valuesOf(messages)));
    });
    return messages;
  }

  @Override
  public String toString() {
    return consumer.getSubscription() + " of " + topic;
  }
}

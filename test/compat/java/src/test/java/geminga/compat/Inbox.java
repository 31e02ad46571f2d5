package geminga.compat;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageListener;

/** Keeps and acknowledges all that a consumer is given. */
final class Inbox implements MessageListener<String> {
  private static final long serialVersionUID = 1;

  final transient List<Message<String>> messages = new CopyOnWriteArrayList<>();

  @Override
  public void received(Consumer<String> consumer, Message<String> message) {
    messages.add(message);
    consumer.acknowledgeAsync(message);
  }

  static void awaitTotal(int count, Inbox... inboxes) {
    ClusterCase.eventually(() -> assertEquals(count, Stream.of(inboxes).mapToInt(box -> box.messages.size()).sum()));
  }
}

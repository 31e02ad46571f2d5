package geminga.compat;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.ReaderBuilder;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.common.schema.SchemaInfo;

final class Messages {
  /** Strings that the broker sees as plain bytes, so that only the cases about schemas involve its registry. */
  static final Schema<String> TEXT =
      new Schema<>() {
        @Override
        public byte[] encode(String value) {
          return Schema.STRING.encode(value);
        }

        @Override
        public String decode(byte[] bytes) {
          return Schema.STRING.decode(bytes);
        }

        @Override
        public SchemaInfo getSchemaInfo() {
          return Schema.BYTES.getSchemaInfo();
        }

        @Override
        public Schema<String> clone() {
          return this;
        }
      };

  private Messages() {}

  /** The numbers from {@code start} up to, but without, {@code end}. */
  static List<String> numbers(int start, int end) {
    return IntStream.range(start, end).mapToObj(Integer::toString).toList();
  }

  static <T> List<MessageId> sendAll(Producer<T> producer, List<T> values) throws PulsarClientException {
    var receipts = values.stream().map(producer::sendAsync).toList();
    producer.flush();
    return receipts.stream().map(CompletableFuture::join).toList();
  }

  static <T> Message<T> receive(Consumer<T> consumer) throws PulsarClientException {
    var message = consumer.receive(ClusterCase.PATIENCE_S, SECONDS);
    assertNotNull(message, "no message came");
    return message;
  }

  static <T> List<Message<T>> receive(Consumer<T> consumer, int count) throws PulsarClientException {
    var messages = new ArrayList<Message<T>>();
    while (messages.size() < count) {
      var message = consumer.receive(ClusterCase.PATIENCE_S, SECONDS);
      assertNotNull(message, () -> "only " + messages.size() + " of " + count + " messages came");
      messages.add(message);
    }
    return messages;
  }

  static List<Message<String>> receiveUntilEnd(Consumer<String> consumer) throws PulsarClientException {
    var messages = new ArrayList<Message<String>>();
    for (var message = receive(consumer); !ClusterCase.END.equals(message.getValue()); message = receive(consumer)) {
      messages.add(message);
    }
    return messages;
  }

  static <T> List<Message<T>> readAll(ReaderBuilder<T> builder) throws IOException {
    try (var reader = builder.create()) {
      var messages = new ArrayList<Message<T>>();
      while (reader.hasMessageAvailable()) {
        var message = reader.readNext(ClusterCase.PATIENCE_S, SECONDS);
        assertNotNull(message, () -> "a message was promised after " + valuesOf(messages) + ", and did not come");
        messages.add(message);
      }
      return messages;
    }
  }

  static <T> void acknowledgeAll(Consumer<T> consumer, List<Message<T>> messages) throws PulsarClientException {
    for (var message : messages) consumer.acknowledge(message);
  }

  static <T> List<T> valuesOf(Collection<Message<T>> messages) {
    return messages.stream().map(Message::getValue).toList();
  }

  static List<String> sorted(Collection<String> numbers) {
    return numbers.stream().sorted(Comparator.comparingInt(Integer::parseInt)).toList();
  }
}

package geminga.compat;

import static geminga.compat.Messages.receive;
import static geminga.compat.Orders.PLAIN;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import com.google.protobuf.Duration;
import com.google.protobuf.Timestamp;
import java.time.Instant;
import java.time.LocalDate;
import java.util.Date;
import java.util.List;
import java.util.stream.Stream;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.PulsarClientException.IncompatibleSchemaException;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.api.SchemaSerializationException;
import org.apache.pulsar.client.api.schema.GenericRecord;
import org.apache.pulsar.common.schema.KeyValue;
import org.apache.pulsar.common.schema.KeyValueEncodingType;
import org.apache.pulsar.common.schema.SchemaType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

class SchemaTest extends ClusterCase {
  public static final class Point {
    public int x;
    public String label;

    static Point of(int x, String label) {
      var point = new Point();
      point.x = x;
      point.label = label;
      return point;
    }
  }

  private <T> T roundTrip(Schema<T> schema, T value) throws Exception {
    client.newProducer(schema).topic(topic).create().send(value);
    admin.topics().unload(topic);
    assertEquals(schema.getSchemaInfo().getType(), admin.schemas().getSchemaInfo(topic).getType());
    return receive(consumer(schema, Exclusive).topic(topic).subscribe()).getValue();
  }

  /** The first message, decoded with what the registry says of it. */
  private GenericRecord discover() throws PulsarClientException {
    var consumer = consumer(Schema.AUTO_CONSUME(), Exclusive).topic(topic).subscriptionName("auto").subscribe();
    return receive(consumer).getValue();
  }

  static Stream<Arguments> primitives() {
    return Stream.of(
        arguments(Schema.STRING, "größe"),
        arguments(Schema.BOOL, true),
        arguments(Schema.INT8, (byte) -8),
        arguments(Schema.INT16, (short) 16),
        arguments(Schema.INT32, 32),
        arguments(Schema.INT64, Long.MAX_VALUE),
        arguments(Schema.FLOAT, 1.5f),
        arguments(Schema.DOUBLE, -2.5),
        arguments(Schema.DATE, new Date(1_000)),
        arguments(Schema.INSTANT, Instant.ofEpochSecond(1, 2)),
        arguments(Schema.LOCAL_DATE, LocalDate.of(2020, 2, 29)));
  }

  @ParameterizedTest(name = "{1}")
  @MethodSource("primitives")
  <T> void aPrimitiveIsReadWithOrWithoutItsSchema(Schema<T> schema, T value) throws Exception {
    assertEquals(value, roundTrip(schema, value));
    assertEquals(value, discover().getNativeObject());
  }

  @ParameterizedTest
  @EnumSource(names = {"AVRO", "JSON"})
  void aRecordIsReadWithOrWithoutItsSchema(SchemaType type) throws Exception {
    var schema = type == SchemaType.AVRO ? Schema.AVRO(Point.class) : Schema.JSON(Point.class);
    var point = roundTrip(schema, Point.of(3, "three"));
    assertEquals(List.of(3, "three"), List.of(point.x, point.label));
    var record = discover();
    assertEquals(List.of(3, "three"), List.of(record.getField("x"), record.getField("label")));
  }

  @Test
  void aProtobufMessageArrivesUnchanged() throws Exception {
    var duration = Duration.newBuilder().setSeconds(7).build();
    assertEquals(duration, roundTrip(Schema.PROTOBUF(Duration.class), duration));
  }

  @Test
  void aNativeProtobufMessageIsReadWithOrWithoutItsSchemaAndKeepsOtherMessagesOut() throws Exception {
    var duration = Duration.newBuilder().setSeconds(7).build();
    assertEquals(duration, roundTrip(Schema.PROTOBUF_NATIVE(Duration.class), duration));
    assertEquals(7L, discover().getField("seconds"));
    var other = client.newProducer(Schema.PROTOBUF_NATIVE(Timestamp.class)).topic(topic);
    assertThrows(IncompatibleSchemaException.class, other::create);
  }

  @ParameterizedTest
  @EnumSource(KeyValueEncodingType.class)
  void aKeyAndValueAreReadWithOrWithoutTheirSchemas(KeyValueEncodingType encoding) throws Exception {
    var schema = Schema.KeyValue(Schema.INT32, Schema.AVRO(Point.class), encoding);
    var pair = roundTrip(schema, new KeyValue<>(1, Point.of(3, "three")));
    assertEquals(List.of(1, "three"), List.of(pair.getKey(), pair.getValue().label));
    var discovered = (KeyValue<?, ?>) discover().getNativeObject();
    assertEquals(List.of(1, 3), List.of(discovered.getKey(), ((GenericRecord) discovered.getValue()).getField("x")));

    var otherValue = client.newProducer(Schema.KeyValue(Schema.INT32, PLAIN, encoding)).topic(topic);
    assertThrows(IncompatibleSchemaException.class, otherValue::create);
  }

  @Test
  void aSchemaOfAnotherTypeIsRefused() throws Exception {
    client.newProducer(Schema.STRING).topic(topic).create().send("text");
    assertThrows(IncompatibleSchemaException.class, client.newProducer(Schema.INT32).topic(topic)::create);
    assertThrows(IncompatibleSchemaException.class, consumer(Schema.AVRO(Point.class), Shared).topic(topic)::subscribe);
  }

  @Test
  void aConsumerThatDiscoversSchemasMayComeBeforeTheFirstProducer() throws Exception {
    var consumer = consumer(Schema.AUTO_CONSUME(), Exclusive).topic(topic).subscribe();
    client.newProducer(Schema.AVRO(Point.class)).topic(topic).create().send(Point.of(3, "three"));
    assertEquals(3, receive(consumer).getValue().getField("x"));
    assertEquals(1, admin.schemas().getAllSchemas(topic).size());
  }

  @Test
  void aProducerOfBytesChecksThemAgainstTheTopicsSchema() throws Exception {
    admin.schemas().createSchema(topic, Schema.INT32.getSchemaInfo());
    var producer = client.newProducer(Schema.AUTO_PRODUCE_BYTES()).topic(topic).create();
    assertThrows(SchemaSerializationException.class, () -> producer.send(new byte[3]));
    producer.send(Schema.INT32.encode(32));
    assertEquals(32, discover().getNativeObject());
  }

  @Test
  void aClientWithAnHttpServiceUrlDiscoversSchemas() throws Exception {
    client.newProducer(Schema.AVRO(Point.class)).topic(topic).create().send(Point.of(3, "three"));
    client.close();
    client = clientBuilder().serviceUrl(ADMIN_URL).build();
    assertEquals(3, discover().getField("x"));
  }
}

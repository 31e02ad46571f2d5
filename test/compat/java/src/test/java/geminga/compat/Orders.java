package geminga.compat;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.api.schema.GenericRecord;
import org.apache.pulsar.client.api.schema.GenericSchema;
import org.apache.pulsar.common.schema.SchemaInfo;
import org.apache.pulsar.common.schema.SchemaType;

/** Versions of one Avro record. */
final class Orders {
  private static final String ID = "{'name': 'id', 'type': 'int'}";
  private static final String NOTE_WITH_DEFAULT = "{'name': 'note', 'type': 'string', 'default': 'none'}";

  static final GenericSchema<GenericRecord> PLAIN = of(ID);
  /** Reads, and is read by, {@link #PLAIN}. */
  static final GenericSchema<GenericRecord> OPTIONAL_NOTE = of(ID, NOTE_WITH_DEFAULT);
  /** Cannot read {@link #PLAIN}. */
  static final GenericSchema<GenericRecord> REQUIRED_NOTE = of(ID, "{'name': 'note', 'type': 'string'}");
  /** Cannot be read by {@link #PLAIN}. */
  static final GenericSchema<GenericRecord> WITHOUT_ID = of(NOTE_WITH_DEFAULT);

  private Orders() {}

  private static GenericSchema<GenericRecord> of(String... fields) {
    var json = "{'type': 'record', 'name': 'Order', 'fields': [" + String.join(", ", fields) + "]}";
    var bytes = json.replace('\'', '"').getBytes(UTF_8);
    return Schema.generic(SchemaInfo.builder().name("Order").type(SchemaType.AVRO).schema(bytes).build());
  }
}

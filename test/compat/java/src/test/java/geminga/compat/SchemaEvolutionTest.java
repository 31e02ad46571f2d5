package geminga.compat;

import static geminga.compat.Messages.receive;
import static geminga.compat.Messages.valuesOf;
import static geminga.compat.Orders.OPTIONAL_NOTE;
import static geminga.compat.Orders.PLAIN;
import static geminga.compat.Orders.REQUIRED_NOTE;
import static geminga.compat.Orders.WITHOUT_ID;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.List;
import org.apache.pulsar.client.admin.PulsarAdminException;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.PulsarClientException.IncompatibleSchemaException;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.api.schema.GenericRecord;
import org.apache.pulsar.common.policies.data.SchemaCompatibilityStrategy;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SchemaEvolutionTest extends ClusterCase {
  private Producer<GenericRecord> producerOf(Schema<GenericRecord> schema) throws PulsarClientException {
    return client.newProducer(schema).topic(topic).create();
  }

  private boolean accepts(Schema<GenericRecord> schema) throws PulsarClientException {
    try {
      producerOf(schema).close();
      return true;
    } catch (IncompatibleSchemaException refusal) {
      return false;
    }
  }

  @Test
  void eachMessageIsReadWithTheVersionThatWroteIt() throws Exception {
    admin.topics().createPartitionedTopic(topic, 2);
    var producer = producerOf(PLAIN);
    producer.newMessage().key("key").value(PLAIN.newRecordBuilder().set("id", 1).build()).send();
    var noted = OPTIONAL_NOTE.newRecordBuilder().set("id", 2).set("note", "urgent").build();
    producer.newMessage(OPTIONAL_NOTE).key("key").value(noted).send();

    var records = valuesOf(receive(consumer(Schema.AUTO_CONSUME(), Exclusive).topic(topic).subscribe(), 2));
    assertEquals(List.of(1, 2), records.stream().map(record -> record.getFields().size()).toList());
    assertEquals("urgent", records.get(1).getField("note"));

    var newer = consumer(OPTIONAL_NOTE, Exclusive).topic(topic).subscriptionName("newer").subscribe();
    assertEquals("none", receive(newer).getValue().getField("note"));
  }

  @Test
  void theRegistryNumbersEachDistinctSchemaOnce() throws Exception {
    for (var schema : List.of(PLAIN, OPTIONAL_NOTE, PLAIN)) producerOf(schema).close();
    assertEquals(2, admin.schemas().getAllSchemas(topic).size());
    assertEquals(1, admin.schemas().getSchemaInfoWithVersion(topic).getVersion());
    assertEquals(0, admin.schemas().getVersionBySchema(topic, PLAIN.getSchemaInfo()));
    assertArrayEquals(PLAIN.getSchemaInfo().getSchema(), admin.schemas().getSchemaInfo(topic, 0).getSchema());
  }

  @Test
  void aDeletedSchemaNoLongerBindsTheTopic() throws Exception {
    producerOf(PLAIN).close();
    assertFalse(accepts(REQUIRED_NOTE));
    admin.schemas().deleteSchema(topic);
    assertThrows(PulsarAdminException.NotFoundException.class, () -> admin.schemas().getSchemaInfo(topic));
    assertTrue(accepts(REQUIRED_NOTE));
  }

  @ParameterizedTest
  @CsvSource({
    "ALWAYS_COMPATIBLE,   true,  true,  true",
    "BACKWARD,            true,  false, true",
    "FORWARD,             true,  true,  false",
    "FULL,                true,  false, false",
    "ALWAYS_INCOMPATIBLE, false, false, false"
  })
  void aStrategyDecidesWhichChangesAreAccepted(
      SchemaCompatibilityStrategy strategy, boolean addsOptional, boolean addsRequired, boolean dropsRequired)
      throws Exception {
    useOwnNamespace();
    admin.namespaces().setSchemaCompatibilityStrategy(namespace, strategy);
    var verdicts = new ArrayList<Boolean>();
    for (var changed : List.of(OPTIONAL_NOTE, REQUIRED_NOTE, WITHOUT_ID)) {
      topic = topicNamed("topic-" + verdicts.size());
      producerOf(PLAIN).close();
      verdicts.add(accepts(changed));
    }
    assertEquals(List.of(addsOptional, addsRequired, dropsRequired), verdicts);
  }

  @ParameterizedTest
  @CsvSource({"BACKWARD, true", "BACKWARD_TRANSITIVE, false", "FULL, true", "FULL_TRANSITIVE, false"})
  void aTransitiveStrategyLooksAtEveryEarlierVersion(SchemaCompatibilityStrategy strategy, boolean isAccepted)
      throws Exception {
    useOwnNamespace();
    admin.namespaces().setSchemaCompatibilityStrategy(namespace, strategy);
    producerOf(PLAIN).close();
    producerOf(OPTIONAL_NOTE).close();
    assertEquals(isAccepted, accepts(REQUIRED_NOTE));
  }

  @Test
  void withAutomaticUpdatesOffOnlyAnAdministratorAddsAVersion() throws Exception {
    useOwnNamespace();
    admin.namespaces().setIsAllowAutoUpdateSchema(namespace, false);
    admin.schemas().createSchema(topic, PLAIN.getSchemaInfo());
    assertTrue(accepts(PLAIN));
    assertFalse(accepts(OPTIONAL_NOTE));
    assertTrue(admin.schemas().testCompatibility(topic, OPTIONAL_NOTE.getSchemaInfo()).isCompatibility());
    admin.schemas().createSchema(topic, OPTIONAL_NOTE.getSchemaInfo());
    assertTrue(accepts(OPTIONAL_NOTE));
  }

  @Test
  void enforcedValidationRefusesAProducerWithNoSchema() throws Exception {
    useOwnNamespace();
    admin.namespaces().setSchemaValidationEnforced(namespace, true);
    producerOf(PLAIN).close();
    assertThrows(IncompatibleSchemaException.class, producer()::create);
  }
}

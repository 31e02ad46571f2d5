package geminga.compat;

import static geminga.compat.Messages.TEXT;
import static geminga.compat.Messages.readAll;
import static geminga.compat.Messages.valuesOf;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.pulsar.client.admin.PulsarAdmin;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.PulsarClient;
import org.junit.jupiter.api.BeforeAll;

/** A case on the switchboard's two regions. Its client starts in east. */
abstract class GeoCase extends ClusterCase {
  static final String EAST = "east";
  static final String WEST = "west";
  /** The lock on the link. A case that cuts it has it alone, and joins it again. */
  static final String LINK = "link";

  static final Map<String, PulsarAdmin> ADMINS = new HashMap<>();

  GeoCase() {
    namespace = "public/" + UUID.randomUUID();
    topic = topicNamed("topic");
  }

  @BeforeAll
  static synchronized void connectAdmins() throws Exception {
    if (!ADMINS.isEmpty()) return;
    for (var region : List.of(EAST, WEST)) {
      ADMINS.put(region, PulsarAdmin.builder().serviceHttpUrl(Switchboard.call("admin_url", region)).build());
    }
  }

  static PulsarClient clientOf(String region) throws Exception {
    return clientBuilder().serviceUrl(Switchboard.call("service_url", region)).build();
  }

  void use(PulsarClient other) throws Exception {
    client.close();
    client = other;
  }

  void awaitReplication() throws Exception {
    Switchboard.call("await_replication", namespace);
  }

  List<String> storedIn(String region) throws Exception {
    try (var local = clientOf(region)) {
      return valuesOf(readAll(local.newReader(TEXT).topic(topic).startMessageId(MessageId.earliest)));
    }
  }
}

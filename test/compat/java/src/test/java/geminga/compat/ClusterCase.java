package geminga.compat;

import static geminga.compat.Messages.TEXT;
import static geminga.compat.Messages.receiveUntilEnd;
import static geminga.compat.Messages.sendAll;
import static geminga.compat.Messages.valuesOf;
import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.awaitility.Awaitility.await;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.UUID;
import org.apache.pulsar.client.admin.PulsarAdmin;
import org.apache.pulsar.client.admin.PulsarAdminException;
import org.apache.pulsar.client.api.ClientBuilder;
import org.apache.pulsar.client.api.ConsumerBuilder;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.ProducerBuilder;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.ReaderBuilder;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.api.SubscriptionInitialPosition;
import org.apache.pulsar.client.api.SubscriptionType;
import org.apache.pulsar.common.policies.data.SubscriptionStats;
import org.awaitility.core.ThrowingRunnable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;

/** Gives each case a client and a topic of its own, on the cluster that the environment names. */
abstract class ClusterCase {
  static final String SERVICE_URL = requireNonNull(System.getenv("SERVICE_URL"), "SERVICE_URL is not set");
  static final String ADMIN_URL = requireNonNull(System.getenv("ADMIN_URL"), "ADMIN_URL is not set");
  static final int PATIENCE_S = 60;
  static final String SUBSCRIPTION = "s";
  /** Sent last, to show that nothing else was on its way. */
  static final String END = "end";

  static PulsarAdmin admin;

  PulsarClient client;
  String namespace = "public/default";
  String topic = "persistent://public/default/" + UUID.randomUUID();

  @BeforeAll
  static synchronized void connectAdmin() throws PulsarClientException {
    if (admin == null) admin = PulsarAdmin.builder().serviceHttpUrl(ADMIN_URL).build();
  }

  @BeforeEach
  void connect() throws PulsarClientException {
    client = clientBuilder().build();
  }

  @AfterEach
  void disconnect() throws PulsarClientException {
    client.close();
  }

  static ClientBuilder clientBuilder() {
    return PulsarClient.builder().serviceUrl(SERVICE_URL).ioThreads(1).maxBackoffInterval(1, SECONDS);
  }

  /** For a case that sets policies or lists topics. */
  void useOwnNamespace() throws PulsarAdminException {
    // Short, since Pulsar watches no pattern of more than 50 characters.
    namespace = "public/" + UUID.randomUUID().toString().substring(0, 13);
    admin.namespaces().createNamespace(namespace);
    topic = topicNamed("topic");
  }

  /** For a policy of the namespace that the admin client does not know. */
  void postPolicy(String name, Object json) throws IOException, InterruptedException {
    var request =
        HttpRequest.newBuilder(URI.create(ADMIN_URL + "/admin/v2/namespaces/" + namespace + "/" + name))
            .version(HttpClient.Version.HTTP_1_1)
            .header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofString(json.toString()));
    var response = HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.ofString());
    assertEquals(204, response.statusCode(), response.body());
  }

  String topicNamed(String name) {
    return "persistent://" + namespace + "/" + name;
  }

  /** Each message is an entry. */
  ProducerBuilder<String> producer() {
    return client.newProducer(TEXT).topic(topic).enableBatching(false);
  }

  /** A batch leaves when it is full, or on a flush. */
  ProducerBuilder<String> batchingProducer(int batchSize) {
    return producer().enableBatching(true).batchingMaxMessages(batchSize).batchingMaxPublishDelay(1, HOURS);
  }

  /** It starts at the first message, and an ack returns once the broker has confirmed it. */
  ConsumerBuilder<String> consumer(SubscriptionType type) {
    return consumer(TEXT, type).topic(topic);
  }

  <T> ConsumerBuilder<T> consumer(Schema<T> schema, SubscriptionType type) {
    return client
        .newConsumer(schema)
        .subscriptionName(SUBSCRIPTION)
        .subscriptionType(type)
        .subscriptionInitialPosition(SubscriptionInitialPosition.Earliest)
        .isAckReceiptEnabled(true)
        .acknowledgmentGroupTime(0, SECONDS);
  }

  ReaderBuilder<String> reader() {
    return client.newReader(TEXT).topic(topic).startMessageId(MessageId.earliest);
  }

  List<MessageId> publish(List<String> values) throws Exception {
    try (var producer = producer().create()) {
      return sendAll(producer, values);
    }
  }

  /** Pulsar loses a subscription's first acks if the topic closes while it is opening a ledger for them. */
  void unloadAfterAcks() throws PulsarAdminException {
    eventually(() -> {
      assertNotEquals("SwitchingLedger", admin.topics().getInternalStats(topic).cursors.get(SUBSCRIPTION).state);
    });
    admin.topics().unload(topic);
  }

  List<String> owedAfterUnload(SubscriptionType type) throws Exception {
    unloadAfterAcks();
    return owed(type);
  }

  /** All that a new consumer gets. */
  List<String> owed(SubscriptionType type) throws Exception {
    publish(List.of(END));
    try (var consumer = consumer(type).subscribe()) {
      return valuesOf(receiveUntilEnd(consumer));
    }
  }

  SubscriptionStats subscriptionStats() throws PulsarAdminException {
    return admin.topics().getStats(topic, true).getSubscriptions().get(SUBSCRIPTION);
  }

  /** A consumer asks for messages only after it has subscribed. */
  void awaitReadyConsumers(int count) {
    eventually(() -> {
      var consumers = subscriptionStats().getConsumers();
      assertEquals(count, consumers.stream().filter(consumer -> consumer.getAvailablePermits() > 0).count());
    });
  }

  static void eventually(ThrowingRunnable check) {
    eventually(PATIENCE_S, check);
  }

  static void eventually(int patienceS, ThrowingRunnable check) {
    await().pollInSameThread().dontCatchUncaughtExceptions().atMost(patienceS, SECONDS).untilAsserted(check);
  }
}

package geminga.compat;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.parallel.ResourceAccessMode.READ;

import java.util.List;
import org.apache.pulsar.client.api.PulsarClientException.ProducerBlockedQuotaExceededException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.ResourceLock;

/** Messages that name their regions, and the zero-data-loss policy. */
class GeoPolicyTest extends GeoCase {
  @BeforeEach
  void startInEast() throws Exception {
    Switchboard.call("share", namespace);
    use(clientOf(EAST));
  }

  @Test
  @ResourceLock(value = LINK, mode = READ)
  @Ours("it needs two regions")
  void aMessageGoesOnlyToTheRegionsThatItNames() throws Exception {
    var producer = producer().create();
    producer.newMessage().value("everywhere").send();
    producer.newMessage().value("local").disableReplication().send();
    producer.newMessage().value("east").replicationClusters(List.of(EAST)).send();
    producer.newMessage().value("west").replicationClusters(List.of(WEST)).send();
    producer.newMessage().value("both").replicationClusters(List.of(EAST, WEST)).send();
    awaitReplication();
    assertEquals(List.of("everywhere", "local", "east", "west", "both"), storedIn(EAST));
    assertEquals(List.of("everywhere", "west", "both"), storedIn(WEST));
  }

  @Test
  @ResourceLock(value = LINK, mode = READ)
  @Ours("it needs two regions")
  void aBatchGoesToTheRegionsThatItsFirstMessageNames() throws Exception {
    var producer = batchingProducer(2).create();
    producer.newMessage().value("local").disableReplication().sendAsync();
    producer.newMessage().value("behind local").sendAsync().join();
    producer.newMessage().value("west").replicationClusters(List.of(WEST)).sendAsync();
    producer.newMessage().value("behind west").disableReplication().sendAsync().join();
    awaitReplication();
    assertEquals(List.of("west", "behind west"), storedIn(WEST));
  }

  @Test
  @ResourceLock(LINK)
  @Ours("Pulsar has no such policy")
  void zeroLossFailsSendsWhileNoPeerIsReachableAndThenTheSameProducerGoesOn() throws Exception {
    Switchboard.call("require_zero_loss", namespace);
    var producer = producer().sendTimeout(0, SECONDS).create();
    producer.send("before");
    Switchboard.call("cut_link");
    try {
      assertEquals(List.of("before"), storedIn(WEST));
      // For a send, the client logs the broker's words and throws its own.
      assertThrows(ProducerBlockedQuotaExceededException.class, () -> producer.send("in doubt"));
      assertThrows(ProducerBlockedQuotaExceededException.class, () -> producer.send("refused"));
      var cause = assertThrows(ProducerBlockedQuotaExceededException.class, producer()::create).getMessage();
      assertTrue(cause.matches("(?s).*zero-data-loss.*no peer is reachable: west.*"), cause);
    } finally {
      Switchboard.call("join_link");
    }
    eventually(() -> assertTrue(producer.isConnected()));
    producer.send("after");
    assertEquals(List.of("before", "after"), storedIn(WEST).stream().filter(value -> !value.equals("in doubt")).toList());
  }
}

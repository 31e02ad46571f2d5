package geminga.compat;

import static geminga.compat.GeoCase.EAST;
import static geminga.compat.GeoCase.WEST;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.impl.AutoClusterFailover;
import org.apache.pulsar.client.impl.ControlledClusterFailover;

/** A client with an address of its own for each region, and one of the three ways to change between them. */
final class Route implements AutoCloseable {
  enum Way {
    UPDATE_SERVICE_URL,
    AUTO_CLUSTER_FAILOVER,
    CONTROLLED_CLUSTER_FAILOVER
  }

  private static final int CHECK_MS = 200;

  final PulsarClient client;
  volatile String region = EAST;

  private final Way way;
  private final String name = UUID.randomUUID().toString();
  private final Map<String, String> urls = new HashMap<>();
  private HttpServer urlProvider;

  Route(Way way) throws Exception {
    this.way = way;
    for (var each : List.of(EAST, WEST)) urls.put(each, Switchboard.call("open_address", name + each, each));
    var builder = PulsarClient.builder().ioThreads(1).maxBackoffInterval(1, SECONDS);
    client =
        (switch (way) {
              case UPDATE_SERVICE_URL -> builder.serviceUrl(urls.get(EAST));
              case AUTO_CLUSTER_FAILOVER ->
                  builder.serviceUrlProvider(
                      AutoClusterFailover.builder()
                          .primary(urls.get(EAST))
                          .secondary(List.of(urls.get(WEST)))
                          .failoverDelay(CHECK_MS, MILLISECONDS)
                          .switchBackDelay(CHECK_MS, MILLISECONDS)
                          .checkInterval(CHECK_MS, MILLISECONDS)
                          .build());
              case CONTROLLED_CLUSTER_FAILOVER ->
                  builder.serviceUrlProvider(
                      ControlledClusterFailover.builder()
                          .defaultServiceUrl(urls.get(EAST))
                          .urlProvider(serveUrl())
                          .checkInterval(CHECK_MS, MILLISECONDS)
                          .build());
            })
            .build();
  }

  /** What the present region says to this client is lost from now on. */
  void mute() throws Exception {
    Switchboard.call("mute_address", name + region);
  }

  /** Returns before the client has arrived. */
  void switchOver(boolean isOldRegionReachable) throws Exception {
    var old = region;
    var next = old.equals(EAST) ? WEST : EAST;
    // That provider leaves its primary only when it cannot connect to it, and returns as soon as it can.
    var isPushed = way == Way.AUTO_CLUSTER_FAILOVER && old.equals(EAST);
    if (isPushed || !isOldRegionReachable) Switchboard.call("close_address", name + old);
    Switchboard.call("move_address", name + next, next);
    region = next;
    if (way == Way.UPDATE_SERVICE_URL) client.updateServiceUrl(urls.get(next));
  }

  private String serveUrl() throws IOException {
    urlProvider = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    urlProvider.createContext("/", exchange -> {
      var body = ("{\"serviceUrl\": \"" + urls.get(region) + "\"}").getBytes(UTF_8);
      exchange.sendResponseHeaders(200, body.length);
      exchange.getResponseBody().write(body);
      exchange.close();
    });
    urlProvider.start();
    return "http://127.0.0.1:" + urlProvider.getAddress().getPort() + "/";
  }

  @Override
  public void close() throws IOException {
    client.close();
    if (urlProvider != null) urlProvider.stop(0);
  }
}

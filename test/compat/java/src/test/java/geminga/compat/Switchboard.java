package geminga.compat;

import static java.util.Objects.requireNonNull;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Calls the methods of switchboard.py. */
final class Switchboard {
  private static final String URL = requireNonNull(System.getenv("SWITCHBOARD_URL"), "SWITCHBOARD_URL is not set");
  private static final HttpClient HTTP = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

  private Switchboard() {}

  static String call(String... words) throws IOException, InterruptedException {
    var request = HttpRequest.newBuilder(URI.create(URL + "/" + String.join("/", words)));
    var response =
        HTTP.send(request.POST(HttpRequest.BodyPublishers.noBody()).build(), HttpResponse.BodyHandlers.ofString());
    assertEquals(200, response.statusCode(), response.body());
    return response.body();
  }
}

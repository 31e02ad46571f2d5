"""Two regions with a link that can be cut, and addresses that move between them. Nothing is ever killed."""

import subprocess
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import MAIN, eventually
from relay import HOST, Relay, ServiceAddress, in_background

PEERS = {"east": "west", "west": "east"}


class Switchboard:
    """Suites in other languages work it by HTTP: POST /METHOD/ARGUMENT/..., which answers with the result as text."""

    def __init__(self):
        self.cluster = None
        self._ways_in = {region: Relay() for region in PEERS}
        self._addresses = {}
        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self._server.switchboard = self
        in_background(self._server.serve_forever)
        self.url = f"http://{HOST}:{self._server.server_port}"

    def flags(self):
        via = ",".join(f"{region}/{peer}={HOST}:{self._ways_in[peer].port}" for region, peer in PEERS.items())
        return ["--regions", ",".join(PEERS), "--bookies", "1", "--via", via]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for relay in [*self._ways_in.values(), *self._addresses.values()]:
            relay.close()

    def service_url(self, region):
        return self.cluster.region(region)["serviceUrl"]

    def admin_url(self, region):
        return self.cluster.region(region)["adminUrl"]

    def share(self, tenant, name):
        """Creates a namespace that both regions have."""
        self.cluster.admin("east").put(f"namespaces/{tenant}/{name}", {"replication_clusters": list(PEERS)})
        eventually(lambda: self.cluster.admin("west").get(f"namespaces/{tenant}/{name}"))

    def cut_link(self):
        for relay in self._ways_in.values():
            relay.lead_to(None)

    def join_link(self):
        for region, relay in self._ways_in.items():
            (replicator,) = self.cluster.processes(region, "replicator")
            command = replicator["command"]
            relay.lead_to(int(command[command.index("--port") + 1]))

    def await_replication(self, tenant, name):
        """Until each region has every entry and every ack that the other has."""

        def is_caught_up():
            for admin in map(self.cluster.admin, PEERS):
                for topic in admin.get(f"persistent/{tenant}/{name}"):
                    feeds = admin.stats(topic)["replication"].values()
                    assert [(feed["connected"], feed["replicationBacklog"]) for feed in feeds] == [(True, 0)], topic

        eventually(is_caught_up)

    def require_zero_loss(self, tenant, name):
        self.cluster.admin("east").post(f"namespaces/{tenant}/{name}/zeroDataLoss", True)

    def open_address(self, name, region):
        """Returns its URL."""
        self._addresses[name] = ServiceAddress()
        self.move_address(name, region)
        return self._addresses[name].url

    def move_address(self, name, region):
        self._addresses[name].move_to(self.service_url(region))

    def close_address(self, name):
        self._addresses[name].move_to(None)

    def mute_address(self, name):
        self._addresses[name].mute()

    def migrate(self, tenant, name, target):
        urls = ["--admin-url", self.admin_url(PEERS[target]), "--to-service-url", self.service_url(target)]
        command = ["node", MAIN, "geo", "migrate", f"{tenant}/{name}", "--to", target, "--ack-wait", "60", *urls]
        done = subprocess.run(command, capture_output=True, text=True, timeout=150)
        assert done.returncode == 0, done.stderr


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        method, *arguments = self.path.split("/")[1:]
        try:
            status, text = 200, getattr(self.server.switchboard, method)(*arguments) or ""
        except Exception:
            status, text = 500, traceback.format_exc()
        self.send_response(status)
        self.send_header("Content-Length", len(text.encode()))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass

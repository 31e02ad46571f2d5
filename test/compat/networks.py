"""A region whose two brokers are also reached through relays, as from other networks."""

import re
import socket
import subprocess
from contextlib import suppress
from urllib.parse import urlparse

from harness import MAIN, eventually, http
from relay import HOST, Relay, bound_to, in_background

CONNECTIONS_PER_ADDRESS = 40


class Gateway(Relay):
    """
    Dials from an address of its own, by which a broker's stats tell its clients. `route` names the broker's port.
    `open_count` counts a connection until the client has closed it too: only then is it sure to have left its pool.
    """

    def __init__(self, source, route):
        super().__init__()
        self._source, self._route = source, route
        self.open_count = 0
        self.lead_to(self.port)

    def _serve(self, _listener, near, _port):
        with near, suppress(OSError):
            with socket.create_connection((HOST, self._route(near)), source_address=(self._source, 0)) as far:
                with self._lock:
                    self._ends |= {near, far}
                    self.open_count += 1
                requests = in_background(self._pump, self._chunks(near), far)
                self._pump(self._chunks(far), near, socket.SHUT_WR)
                requests.join()
                with self._lock:
                    self._ends -= {near, far}
                    self.open_count -= 1


def server_name_in(near):
    """Of the TLS ClientHello, which stays unread."""
    size = int.from_bytes(near.recv(5, socket.MSG_PEEK | socket.MSG_WAITALL)[3:], "big")
    hello = near.recv(5 + size, socket.MSG_PEEK | socket.MSG_WAITALL)
    return re.search(rb"([a-z0-9]+)\.far\.test", hello)[1].decode()


class Networks:
    """
    Listener `nat` has a gateway to each broker's usual port, and `side` has one to a port of its own on each. `far` has
    one gateway for all, which routes by TLS server name. The first broker closes idle connections, and the second has
    few for each address.
    """

    SOURCES = {"nat": "127.0.0.2", "side": "127.0.0.3", "far": "127.0.0.4", "crowded": "127.0.0.5", "idle": "127.0.0.6"}

    def __init__(self, cluster):
        self.cluster = cluster
        self._kept = []
        brokers = cluster.processes("east", "broker")
        plain_ports = [urlparse(broker["serviceUrl"]).port for broker in brokers]
        tls_ports, side_ports, side_admin_ports = ([self._spare_port() for _ in brokers] for _ in range(3))
        self.nat = [self._gateway("nat", port) for port in plain_ports]
        self.side = [self._gateway("side", port) for port in side_ports]
        self.side_admin = [self._gateway("side", port) for port in side_admin_ports]
        self.idle, self.crowded = self._gateway("idle", plain_ports[0]), self._gateway("crowded", plain_ports[1])
        by_name = {"entry": tls_ports[0], "b0": tls_ports[0], "b1": tls_ports[1]}
        self.far = Gateway(self.SOURCES["far"], lambda near: by_name[server_name_in(near)])
        self._kept.append(self.far)

        self.ca = cluster.folder / "ca.pem"
        self._certs("authority", "--out", cluster.folder / "ca")
        self._certs("server", "--ca", self.ca, "--hosts", f"*.far.test,{HOST}", "--out", cluster.folder / "broker")
        own_settings = [{"IDLE_CONNECTION_SECONDS": 1}, {"MAX_CONNECTIONS_PER_ADDRESS": CONNECTIONS_PER_ADDRESS}]
        cluster.stop(brokers)
        for index, broker in enumerate(brokers):
            listeners = [
                f"nat:pulsar://{HOST}:{self.nat[index].port}",
                f"side:pulsar://{HOST}:{self.side[index].port}",
                f"side:http://{HOST}:{self.side_admin[index].port}",
                "far:pulsar+ssl://{broker}.far.test:6651",
            ]
            settings = own_settings[index] | {
                "TLS_CERT": cluster.folder / "broker.pem",
                "TLS_KEY": cluster.folder / "broker.key",
                "TLS_PORT": tls_ports[index],
                "ADMIN_TLS_PORT": 0,
                "PLAIN_PORTS": "true",
                "BROKER_NAME": f"b{index}",
                "ADVERTISED_LISTENERS": ",".join(listeners),
                "BIND_ADDRESSES": f"side:pulsar://{HOST}:{side_ports[index]},side:http://{HOST}:{side_admin_ports[index]}",
            }
            cluster.restart([broker], **{f"GEMINGA_{name}": str(value) for name, value in settings.items()})
        for broker in brokers:
            eventually(lambda: self._check_both_listed(broker))

    def variables(self):
        """For the suites in other languages."""
        return {
            "NETWORKS_ADMIN_URL": self.cluster.region("east")["adminUrl"],
            "NETWORKS_CA": str(self.ca),
            "NAT_URL": f"pulsar://{HOST}:{self.nat[0].port}",
            "SIDE_ADMIN_URL": f"http://{HOST}:{self.side_admin[0].port}",
            "FAR_GATEWAY_URL": f"pulsar+ssl://{HOST}:{self.far.port}",
            "IDLE_URL": f"pulsar://{HOST}:{self.idle.port}",
            "CROWDED_URL": f"pulsar://{HOST}:{self.crowded.port}",
            "CONNECTIONS_PER_ADDRESS": str(CONNECTIONS_PER_ADDRESS),
        }

    def close(self):
        for kept in self._kept:
            kept.close()

    def _spare_port(self):
        """A socket that never listens keeps it from all but the broker."""
        self._kept.append(bound_to(0))
        return self._kept[-1].getsockname()[1]

    def _gateway(self, network, port):
        self._kept.append(Gateway(self.SOURCES[network], lambda _: port))
        return self._kept[-1]

    def _certs(self, *words):
        done = subprocess.run(["node", MAIN, "certs", *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def _check_both_listed(self, broker):
        cluster = http.get(f"{broker['adminUrl']}/admin/v2/clusters/east", timeout=60).json()
        assert cluster.get("brokerServiceUrlTls", "").count(",") == 1

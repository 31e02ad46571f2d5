import os
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import S3_ENVIRONMENT, LocalCluster, S3Server, connect

os.environ.update(S3_ENVIRONMENT)


@contextmanager
def local_cluster(*flags):
    with tempfile.TemporaryDirectory(prefix="geminga-test-") as folder:
        cluster = LocalCluster(Path(folder))
        cluster.up(*flags)
        try:
            yield cluster
        finally:
            cluster.down()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows the end of each process's log."""
    report = yield
    if report.failed and report.when == "call":
        for fixture in item.funcargs.values():
            if isinstance(fixture, LocalCluster):
                report.sections.extend((str(name), tail) for name, tail in fixture.log_tails())
    return report


@pytest.fixture
def s3():
    with tempfile.TemporaryDirectory(prefix="geminga-test-") as folder:
        server = S3Server(Path(folder) / "s3.log")
        try:
            server.create_bucket()
            yield server
        finally:
            server.stop()


@pytest.fixture
def two_regions(s3):
    size = ["--regions", "east,west", "--brokers", "2", "--bookies", "4"]
    with local_cluster(*size, "--s3-endpoint", s3.endpoint, "--bucket", s3.bucket) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def one_region():
    """With two brokers, so that lookups and admin calls often reach one that does not own the topic."""
    with local_cluster("--regions", "east", "--brokers", "2") as cluster:
        yield cluster


@pytest.fixture
def lone_region():
    """For a test that spoils its cluster."""
    with local_cluster("--regions", "east") as cluster:
        yield cluster


@pytest.fixture
def client(one_region):
    client = connect(one_region.region("east")["serviceUrl"])
    yield client
    client.close()


@pytest.fixture
def admin(one_region):
    return one_region.admin("east")


@pytest.fixture
def topic():
    return f"persistent://public/default/{uuid.uuid4().hex}"

import gc
import ipaddress
import os
import signal
import socket
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support", "tests.life_cycle")

from tests.support.bench import Bench  # noqa: E402
from tests.support.git import Git  # noqa: E402
from tests.support.merging import Merging  # noqa: E402
from tests.support.project import Project  # noqa: E402

AMBIENT = (
    *("DATABRICKS_", "ARM_", "GOOGLE_", "ACTIONS_", "GITHUB_", "GIT_", "RECONCILER_"),
    *("FORCE_COLOR", "NO_COLOR", "TTY_"),
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("deep", settings.get_profile("seeded"), derandomize=False)  # seeded by --hypothesis-seed
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--live", action="store_true", help="run tests/e2e/test_live_scenarios.py on the configured workspace"
    )
    parser.addoption("--all-faults", action="store_true", help="run every fault at every step, not a sample")
    parser.addoption("--update-pinned", action="store_true", help="write the pinned output again")
    parser.addoption("--life", type=int, action="append", default=[], help="a seed for a long life; can be repeated")


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    needed = ("DATABRICKS_WAREHOUSE_ID", "RECONCILER_LIVE_CATALOG", "RECONCILER_LIVE_GROUP")
    if config.getoption("--live") and (missing := [name for name in needed if not os.environ.get(name)]):
        raise pytest.UsageError(f"The live suite needs {', '.join(missing)}; see docs/testing.md.")


def pytest_collection_modifyitems(items):
    """The longest start first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: item.path.name != "test_workflows.py")


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every imported library
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def isolated(request, monkeypatch, tmp_path):
    """No ambient credentials, and no socket but loopback. Only the scenarios, under --live, are exempt."""
    if request.config.getoption("--live") and "scratch" in request.fixturenames:
        return
    for name in list(os.environ):
        if name.startswith(AMBIENT) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(tmp_path / "no-such-config"))
    monkeypatch.setenv("DATABRICKS_AUTH_TYPE", "pat")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    connect = socket.socket.connect

    def loopback_only(self, address):
        if self.family in (socket.AF_INET, socket.AF_INET6) and not ipaddress.ip_address(address[0]).is_loopback:
            pytest.fail(f"a test tried to reach {address}")
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", loopback_only)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty folder to write contracts in, and the command line to run there."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """A project, aimed at a served sandbox that has the table main.s.t."""
    monkeypatch.chdir(tmp_path)
    with Bench(tmp_path, monkeypatch) as opened:
        yield opened


@pytest.fixture
def git(bench):
    """The bench's folder as a repository, with the environment `test`."""
    bench.environment()
    return Git.init(bench.folder)


@pytest.fixture
def merging(bench, monkeypatch):
    with ExitStack() as stack:
        yield Merging(bench, monkeypatch, stack)

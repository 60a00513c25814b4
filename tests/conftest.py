"""Fixtures for all tests."""

from collections.abc import Iterator

import pytest

from fedrl.runtime.embedded import Head, private_head
from fedrl.runtime.local import LocalCluster


@pytest.fixture(scope="module")
def cluster() -> Iterator[Head]:
    """A running one-node Ray cluster, quiet and on loopback, with its `address` and `token`."""
    with private_head() as head:
        yield head


@pytest.fixture
def cluster_address(cluster: Head, monkeypatch: pytest.MonkeyPatch) -> str:
    """The cluster's address, with its token exported to this process and its children."""
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", cluster.token)
    return cluster.address


@pytest.fixture(scope="session")
def three_nodes() -> Iterator[LocalCluster]:
    """A head and two workers of one CPU each, with `address`, `dashboard_url`, `token` and `variables`.

    A test that calls `kill_worker` calls `add_workers` before it ends.
    """
    with LocalCluster(workers=2, cpus=1) as nodes:
        yield nodes

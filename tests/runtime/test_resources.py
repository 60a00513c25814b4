"""Requests that a cluster can never meet are refused, and no others."""

import pytest

from fedrl.errors import InputError
from fedrl.runtime import resources
from fedrl.runtime.session import session


def cpus(*amounts):
    return [{"CPU": amount} for amount in amounts]


@pytest.mark.parametrize(
    ("bundles", "nodes", "expected"),
    [
        ([], cpus(1), True),
        ([{"CPU": 0, "GPU": 0}], cpus(0), True),
        (cpus(0.1) * 10, cpus(1), True),
        (cpus(1 / 3) * 6, cpus(2), True),
        (cpus(99), cpus(2), False),
        (cpus(3), cpus(2, 2), False),
        (cpus(2, 2, 2), cpus(3, 3), False),
        (cpus(3, 3, 2, 2, 2, 2), cpus(7, 7), True),  # largest-first packing fails here
        ([{"CPU": 2, "GPU": 1}], [{"CPU": 4}, {"CPU": 1, "GPU": 1}], False),
        ([{"CPU": 1, "GPU": 1}, {"CPU": 4}], [{"CPU": 4}, {"CPU": 1, "GPU": 1}], True),
    ],
)
def test_fits(bundles, nodes, expected):
    assert resources.fits(bundles, nodes) is expected


def test_a_real_cluster_is_judged_by_its_capacity_not_its_load(account, cluster):
    seen = account.run("capacity", cluster.address, RAY_AUTH_TOKEN=cluster.token)
    whole_cluster, too_many, unknown = seen["refusals"]
    assert seen["held"] == 1
    assert whole_cluster is None
    assert "1 x (0.5 CPU)" in too_many
    assert "1 unicorn" in unknown


def test_a_dead_node_does_not_count(monkeypatch):
    nodes = [{"Alive": alive, "Resources": {"CPU": 2}, "Labels": {}} for alive in (True, False)]
    monkeypatch.setattr(resources.ray, "nodes", lambda: nodes)
    with pytest.raises(InputError, match=r"needs 2 x \(2 CPU\).*have 1 x \(2 CPU\)"):
        resources.require(cpus(2, 2))


def test_an_autoscaling_cluster_is_waited_for(monkeypatch, caplog):
    monkeypatch.setenv("RAY_NODE_TYPE_NAME", "head-group")
    with session():
        resources.require(cpus(99))
    [record] = caplog.records
    assert record.name == "fedrl"
    assert "Waiting for the autoscaler" in record.message

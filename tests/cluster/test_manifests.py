"""What the KubeRay manifests, the image and the compose file promise."""

import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import fedrl
from fedrl.job.load import load_job

ROOT = Path(__file__).parents[2]
IMAGE = f"fedrl:{fedrl.__version__}"
RAY = re.search(r"^ray==(.+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()


def documents(name):
    return list(YAML(typ="safe").load_all((ROOT / name).read_text()))


[CLUSTER] = documents("cluster/raycluster.yaml")
JOB_FILES, JOB = documents("cluster/rayjob.yaml")
[COMPOSE] = documents("docker/compose.yaml")


@pytest.mark.parametrize("spec", [CLUSTER["spec"], JOB["spec"]["rayClusterSpec"]], ids=["cluster", "job"])
def test_a_manifest_runs_the_pinned_versions_with_a_token_and_without_root(spec):
    assert spec["rayVersion"] == RAY
    assert spec["authOptions"] == {"mode": "token"}
    assert spec["headGroupSpec"]["serviceType"] == "ClusterIP"
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        pod = group["template"]["spec"]
        assert [container["image"] for container in pod["containers"]] == [IMAGE]
        assert pod["securityContext"]["runAsNonRoot"]
        assert f"\nUSER {pod['securityContext']['runAsUser']}:" in DOCKERFILE


def test_the_cluster_scales():
    [workers] = CLUSTER["spec"]["workerGroupSpecs"]
    assert CLUSTER["spec"]["enableInTreeAutoscaling"]
    assert workers["minReplicas"] <= workers["replicas"] < workers["maxReplicas"]


def test_the_example_job_is_valid(tmp_path):
    (tmp_path / "job.yaml").write_text(JOB_FILES["data"]["job.yaml"])
    assert load_job(tmp_path / "job.yaml").agents


def test_compose_needs_a_token_and_publishes_only_the_dashboard_on_loopback():
    services = COMPOSE["services"].values()
    assert [port for service in services for port in service.get("ports", [])] == ["127.0.0.1:8265:8265"]
    for service in services:
        assert service["image"] == IMAGE
        assert service["environment"]["RAY_AUTH_MODE"] == "token"
        assert service["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")
        assert service["volumes"] == ["runs:/runs"]
        assert "network_mode" not in service


def test_the_image_is_pinned_and_starts_quietly():
    installs = re.findall(r"pip install .*", DOCKERFILE)
    assert installs
    assert all("--constraint /src/constraints.txt" in install for install in installs)
    home = re.search(r"\bHOME=(\S+)", DOCKERFILE)[1]
    assert f"> {home}/ray_bootstrap_config.yaml" in DOCKERFILE
    assert f"NUMBA_CACHE_DIR={home}/" in DOCKERFILE
    assert "RAY_USAGE_STATS_ENABLED=0" in DOCKERFILE
    assert "RAY_USAGE_STATS_REPORT_URL=disabled" in DOCKERFILE

"""Ray's private interfaces have two homes, and a missing one is explained."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

import fedrl
from fedrl.runtime.private import RAY_VERSIONS

PACKAGE = Path(fedrl.__file__).parent


def dotted_names(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


def users_of(pattern):
    """The package's folders and top-level files that mention such a name."""
    files = list(PACKAGE.rglob("*.py"))
    using = [file for file in files if any(re.match(pattern, name) for name in dotted_names(file))]
    return {file.relative_to(PACKAGE).parts[0] for file in using}


def test_only_runtime_and_rllib_use_rays_private_names():
    assert users_of(r"(ray|tune)(\.\w+)*\._[^_]") == {"runtime", "rllib"}


def test_the_product_uses_no_mocks():
    assert users_of(r"unittest|mock\b") == set()


def test_the_versions_in_the_message_are_those_required():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    assert f"ray[default,rllib,tune]{RAY_VERSIONS}" in project["dependencies"]


@pytest.mark.parametrize(
    "removal",
    [
        "import ray._raylet; del ray._raylet.persist_port",  # the node imports it
        "import ray._raylet; del ray._raylet.AuthenticationTokenLoader",  # the driver imports it
        "import ray; del ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV",  # the driver sets it
    ],
)
def test_a_ray_that_lacks_one_is_told_which_versions_work(account, removal):
    (account.root / "sitecustomize.py").write_text(removal)
    path = f"{account.root}:{PACKAGE.parent}"
    message = account.run("failed_start", PYTHONPATH=path)
    assert removal.rpartition(".")[2] in message
    assert message.endswith(f"{RAY_VERSIONS}'")
    assert "Traceback" not in message
    assert account.leftovers() == []

"""fedrl as users install it: from a wheel or a git address, read-only, and away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def installed(source, site):
    subprocess.run([*PIP, "install", *OFFLINE, "--no-compile", "--target", site, source], check=True)
    return {str(file.relative_to(site)) for file in site.rglob("*") if ".dist-info" not in str(file)}


def test_the_wheel_runs_the_demo_read_only_beside_a_users_own_envs_package(wheel, tmp_path):
    site, work, home = tmp_path / "site", tmp_path / "work", tmp_path / "home"
    files = installed(wheel, site)
    assert {name.partition("/")[0] for name in files} == {"bin", "fedrl", "fedrl_envs"}
    for package in [path for path in site.rglob("*") if path.is_dir()]:
        (package / "__pycache__").touch()  # in the way of any cache, for root too
    (work / "envs").mkdir(parents=True)
    (work / "envs/__init__.py").write_text("raise SystemExit('This is the user\\'s own package.')")

    env = {**os.environ, "PYTHONPATH": str(site), "XDG_CACHE_HOME": str(home)}
    env.pop("NUMBA_CACHE_DIR", None)
    program = [sys.executable, "-m", "fedrl", "train", "--json"]
    result = json.loads(subprocess.run(program, cwd=work, env=env, check=True, stdout=subprocess.PIPE).stdout)
    assert result["gap_closed"] > 0.98
    assert Path(result["directory"], "report.html").exists()
    assert list(home.rglob("*sampled_gradient*.nbi")), "The installed copy did not run, or cached nothing."


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_git_address_installs_the_same_files(wheel, tmp_path):
    repository = tmp_path / "repository"
    for folder in ("fedrl", "envs"):
        shutil.copytree(ROOT / folder, repository / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (
        ["init", "--quiet"],
        ["add", "."],
        ["commit", "--quiet", "--no-gpg-sign", "--message", "All"],
    ):
        subprocess.run([*git, *step], check=True)
    assert installed(f"git+{repository.as_uri()}", tmp_path / "from-git") == installed(
        wheel, tmp_path / "from-wheel"
    )

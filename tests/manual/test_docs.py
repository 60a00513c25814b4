"""The manual's commands, examples and links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from fedrl.cli import app
from fedrl.job.document import parse
from fedrl.job.load import load_job

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def follow(page, folder, variables=None):
    """Save each block that names its file, and run each other `sh` and `python` block."""
    env = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        **(variables or {}),
    }
    ran = 0
    for language, text in blocks(page):
        if named := re.match(r"# (\S+\.(?:py|yaml))\n", text):
            (folder / named[1]).write_text(text)
        elif language in ("sh", "python"):
            program = ["bash", "-ec", text] if language == "sh" else [sys.executable, "-c", text]
            done = subprocess.run(program, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, f"{text}\n{done.stderr}"
            assert not re.search("Traceback|warning", done.stdout + done.stderr, re.IGNORECASE), done.stderr
            ran += 1
    return ran


def test_the_tutorial_works_from_top_to_bottom(tmp_path, three_nodes):
    cluster = {"RAY_AUTH_TOKEN": three_nodes.token, "RAY_API_SERVER_ADDRESS": three_nodes.dashboard_url}
    assert follow(ROOT / "docs/tutorial.md", tmp_path, cluster) == 5
    assert (tmp_path / "runs/room/report.html").exists()


@pytest.mark.parametrize("name", ["results.md", "runs.md"])
def test_a_page_of_examples_works(tmp_path, name):
    assert follow(ROOT / "docs" / name, tmp_path) > 0


def test_the_page_on_strategies_quotes_the_example_and_runs_it(tmp_path):
    page, source = ROOT / "docs/strategies.md", ROOT / "examples/own_algorithm/fedsvrpg.py"
    quoted = [text in source.read_text() for language, text in blocks(page) if language == "py"]
    assert quoted == [True] * 4
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    assert follow(page, tmp_path) == 1


@each_page
def test_commands_parse_and_jobs_load(page, tmp_path):
    for language, text in blocks(page):
        for line in re.findall(r"^(?:\w*\$ +)?fedrl (.*)", text, re.MULTILINE):
            command, words = typer.main.get_command(app), shlex.split(line.partition(" > ")[0], comments=True)
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            assert command.make_context("fedrl", words).params is not None
        if language == "yaml" and ({"env", "algorithm"} <= set(data := parse(text)) or "extends" in data):
            assert load_job(data).algorithm.name


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }


def test_the_reference_is_that_of_the_schema():
    generated = subprocess.check_output([sys.executable, ROOT / "docs/reference.py"], text=True)
    assert generated == (ROOT / "docs/reference.md").read_text(), "Run `make docs`."

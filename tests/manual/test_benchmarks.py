"""`make bench` and its page."""

import ast
import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "benchmarks"
REFRESH = runpy.run_path(str(FOLDER / "refresh.py"))


def test_a_table_is_replaced_and_all_else_is_kept():
    page = "a\n<!-- one.py x -->\nold\n<!-- end -->\nb\n<!-- one.py -->\nkept\n<!-- end -->\n"
    assert REFRESH["commands"](page) == ["one.py x", "one.py"]
    assert REFRESH["filled"](page, "one.py x", "| \\1 |\n\n") == page.replace("old\n", "| \\1 |\n\n")


@pytest.mark.parametrize("command", REFRESH["commands"](REFRESH["PAGE"].read_text("utf-8")))
def test_the_page_names_scripts_and_parts_that_exist(command):
    script, *words = command.split()
    tree = ast.parse((FOLDER / script).read_text("utf-8"))
    functions = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    assert {word for word in words if word.isidentifier()} <= functions

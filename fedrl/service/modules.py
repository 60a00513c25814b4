"""The user's own code that a job needs: the modules that it names, and what those import beside them."""

import ast
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from fedrl.job.schema import Job

_OURS = ("fedrl", "fedrl_envs")
_ENTRY_POINT = re.compile(r"([\w.]+):[\w.]+")


def own_code(job: Job) -> dict[str, Path]:
    """Files, by their place in a directory from which they import."""
    named = [module.partition(".")[0] for module in job.modules]
    roots = [job.code] if job.code else []
    roots += [root for name in named if name not in _OURS and (root := _loose_root(name))]
    files: dict[str, Path] = {}
    waiting, seen = named, {*_OURS, *sys.builtin_module_names}
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        for place, file in _files(name, roots):
            files[place] = file
            if file.suffix == ".py":
                waiting += [imported.partition(".")[0] for imported in _imports(file)]
    return files


def files_below(folder: Path) -> Iterator[Path]:
    """Without caches, hidden files, virtual environments and run directories."""
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_file():
            yield entry
        elif (
            entry.is_dir() and not folder.resolve().is_relative_to(entry.resolve()) and not _generated(entry)
        ):
            yield from files_below(entry)


def _generated(folder: Path) -> bool:
    is_run = (folder / "job.yaml").exists() and (folder / "metrics.jsonl").exists()
    return is_run or (folder / "pyvenv.cfg").exists()


def _files(name: str, roots: Sequence[str]) -> Iterator[tuple[str, Path]]:
    spec = PathFinder.find_spec(name, roots)
    if spec is None:
        return
    # A bare directory, such as wandb/, gives way to an installed module of its name.
    if spec.origin is None and (installed := PathFinder.find_spec(name)) and installed.origin:
        return
    for home in _homes(spec):
        for file in files_below(home) if home.is_dir() else [home]:
            if spec.origin or file.suffix == ".py":
                yield file.relative_to(home.parent).as_posix(), file


def _homes(spec: ModuleSpec) -> list[Path]:
    return [Path(home) for home in spec.submodule_search_locations or [str(spec.origin)]]


def _loose_root(name: str) -> str | None:
    """Where a module imports from, if it is on the path without being installed."""
    spec = PathFinder.find_spec(name)
    if spec is None:
        return None
    root = _homes(spec)[0].parent
    installed = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
    return None if any(root.is_relative_to(folder) for folder in installed) else str(root)


def _imports(file: Path) -> Iterator[str]:
    """Those inside functions too, and those in text: `"module:Class"` and `import_module("module")`."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=str(module), level=0):
                yield module
            case ast.Constant(value=str(text)) if found := _ENTRY_POINT.fullmatch(text):
                yield found[1]
            case ast.Call(func=function, args=[ast.Constant(value=str(module)), *_]) if ast.unparse(
                function
            ).endswith(("import_module", "__import__")):
                yield module

"""The user's own code that a job needs: the modules that it names, and what those import beside them."""

import ast
import re
import site
import sys
import sysconfig
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedrl.core.sections import Setup

_NEVER_SENT = {"fedrl", "fedrl_envs", "__main__", *sys.builtin_module_names}
_ENTRY_POINT = re.compile(r"([\w.]+):[\w.]+")

_PARSING = threading.Lock()  # Python 3.11's parser fails if two threads are in it
_checksums: dict[Path, int] = {}
"""Of each module, when a job last named it."""


def user_modules(job: "Setup") -> list[Path]:
    """The top-level files and packages that the job's actors need."""
    return modules_reached(job.modules, job.code)


def modules_reached(names: Iterable[str], code: str | None = None) -> list[Path]:
    """Those of these modules, and of all that they import, which lie in `code` or are not installed."""
    waiting = sorted({name.partition(".")[0] for name in names} - _NEVER_SENT)
    roots = [root for root in (code, *map(_loose_root, waiting)) if root]
    modules, seen = [], set(_NEVER_SENT)
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        for module in _find(name, roots):
            if sources := [file for file in _files_of(module) if file.suffix == ".py"]:
                waiting += [imported.partition(".")[0] for file in sources for imported in _imports(file)]
            if sources or module.is_file():
                modules.append(module)
    return sorted(modules)


def forget_stale(modules: Sequence[Path]) -> None:
    """Have these imported anew if this process holds another version of one, as a notebook's may.

    Actors import what is on disk, and a run records that. Call it before a job begins, and never in mid-run.
    """
    stale, names = False, set()
    for module in modules:
        sources = (file for file in _files_of(module) if file.suffix == ".py")
        checksum = zlib.crc32(b"".join(file.read_bytes() for file in sources))
        if homes := _loose_homes(getattr(sys.modules.get(_name_of(module)), "__spec__", None)):
            names.add(_name_of(module))
            elsewhere = module.resolve() not in map(Path.resolve, homes)
            stale |= elsewhere or _checksums.get(module, checksum) != checksum
        _checksums[module] = checksum
    if stale:
        for name in [name for name in sys.modules if name.partition(".")[0] in names]:
            del sys.modules[name]
        invalidate_caches()
    for module in modules:  # an earlier job's directory may have a module of the same name
        if (homes := _loose_homes(PathFinder.find_spec(_name_of(module)))) and module not in homes:
            sys.path.insert(0, str(module.parent))


def module_files(modules: Iterable[Path]) -> dict[str, Path]:
    """Their files, by their place in a directory from which they import."""
    return {
        file.relative_to(module.parent).as_posix(): file for module in modules for file in _files_of(module)
    }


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


def _name_of(module: Path) -> str:
    return module.name.partition(".")[0]


def _generated(folder: Path) -> bool:
    is_run = (folder / "job.yaml").exists() and (folder / "metrics.jsonl").exists()
    return is_run or (folder / "pyvenv.cfg").exists()


def _files_of(module: Path) -> list[Path]:
    """A package goes with its data files. Of a bare directory, only the code counts."""
    if not module.is_dir():
        return [module]
    whole = any(module.glob("__init__.*"))
    return [file for file in files_below(module) if whole or file.suffix == ".py"]


def _find(name: str, roots: Sequence[str]) -> list[Path]:
    spec = PathFinder.find_spec(name, roots)
    if spec is None:
        return []
    # A bare directory, such as wandb/, gives way to an installed module of its name.
    if spec.origin is None and (installed := PathFinder.find_spec(name)) and installed.origin:
        return []
    return _homes(spec)


def _homes(spec: ModuleSpec) -> list[Path]:
    return [Path(home) for home in spec.submodule_search_locations or [str(spec.origin)]]


def _loose_root(name: str) -> str | None:
    """Where a module imports from, if it is on the path without being installed."""
    return next((str(home.parent) for home in _loose_homes(PathFinder.find_spec(name))), None)


def _loose_homes(spec: ModuleSpec | None) -> list[Path]:
    """Empty for a module that is installed, or built in."""
    homes = _homes(spec) if spec and (spec.has_location or spec.submodule_search_locations) else []
    installed = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
    return [] if homes and any(map(homes[0].is_relative_to, installed)) else homes


def _imports(file: Path) -> Iterator[str]:
    """Those inside functions too, and those in text: `"module:Class"` and `import_module("module")`."""
    try:
        with _PARSING:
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

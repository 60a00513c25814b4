"""Reads a model from a NumPy .npz file."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fedrl_envs.arguments import known_names
from fedrl_envs.build import chosen_entries, from_arrays
from fedrl_envs.mdp import MDP
from fedrl_envs.validation import check_pairs, shaped

MAX_ENTRIES = 100_000_000
LAYOUTS = {"sas": "(states, actions, states)", "ass": "(actions, states, states)"}
_REQUIRED = ("transitions", "rewards")
_OPTIONAL = ("initial", "mask")


def read_npz(path: Path, layout: str) -> tuple[MDP, csr_array | None]:
    """The model, and the (S * A, S) rewards of its transitions if the file gives one for each."""
    arrays = _load(path, layout)
    transitions, rewards = arrays["transitions"], arrays["rewards"]
    if layout == "ass":
        actions, states, _ = transitions.shape
        shaped("rewards", rewards, (states, actions), transitions.shape)
        transitions = transitions.swapaxes(0, 1)
        rewards = rewards.swapaxes(0, 1) if rewards.ndim == 3 else rewards
    model = from_arrays(transitions, rewards, arrays.get("initial"), arrays.get("mask"))
    if rewards.ndim == 2:
        return model, None
    return model, chosen_entries(rewards, transitions > 0)


def _load(path: Path, layout: str) -> dict[str, NDArray[Any]]:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("not an .npz file; write one with numpy.savez(path, transitions=P, rewards=R)")
        file.seek(0)
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                known_names("array", archive.files, _REQUIRED + _OPTIONAL)
                for name in _REQUIRED:
                    if name not in archive.files:
                        raise ValueError(f"the array {name!r} is missing")
                assert archive.zip is not None
                shapes = {
                    member.removesuffix(".npy"): _declared_shape(archive.zip, member)
                    for member in archive.zip.namelist()
                }
                _check_layout(shapes["transitions"], layout)
                check_pairs(shapes["transitions"][2], shapes["transitions"][layout.index("a")])
                return {name: _member(archive, name) for name in archive.files}
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"the file is damaged: {error}") from error


def _declared_shape(archive: zipfile.ZipFile, member: str) -> tuple[int, ...]:
    """The shape in an array's header, which tells before anything is allocated whether the array fits."""
    name = member.removesuffix(".npy")
    with archive.open(member) as file:
        try:
            old = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            shape, _, dtype = read_header(file)
        except ValueError as error:
            raise ValueError(f"{name} is not a NumPy array ({error})") from error
    if dtype.hasobject:
        raise ValueError(f"{name} must be a dense array of numbers, not of Python objects")
    shaped(name, np.empty(0, dtype))
    if math.prod(shape) > MAX_ENTRIES:
        raise ValueError(
            f"{name} has shape {shape}, which is {math.prod(shape):,} entries, and the limit is "
            f"{MAX_ENTRIES:,}; a .csv file lists only the transitions that can happen"
        )
    return shape


def _member(archive: np.lib.npyio.NpzFile, name: str) -> NDArray[Any]:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        raise ValueError(f"the file is damaged: {name}: {error}") from error


def _check_layout(shape: tuple[int, ...], layout: str) -> None:
    fitting = [name for name in LAYOUTS if len(shape) == 3 and shape[name.index("s")] == shape[2]]
    if layout not in fitting:
        hint = f"; for {LAYOUTS[fitting[0]]}, set layout: {fitting[0]}" if fitting else ""
        raise ValueError(f"transitions has shape {shape}, but must be {LAYOUTS[layout]}{hint}")

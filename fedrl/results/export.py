"""`fedrl.export`: a policy as an ONNX file, checked against the policy itself."""

import math
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from fedrl.core.policy import Policy, Table, load_policy
from fedrl.core.trainer import Metrics
from fedrl.errors import InputError, RunError
from fedrl.masking import masked_errors
from fedrl.storage.atomic import replacing
from fedrl.storage.location import readable

_TRIALS = 200
_TOLERANCE = 1e-4  # of the largest score


@masked_errors()
def export(
    directory: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    agent: int | str | None = None,
    trust: bool = False,
) -> Metrics:
    """Write a run's policy, with its preprocessing, to `out`, by default policy.onnx in the run directory."""
    with readable(directory) as folder:
        policy = load_policy(folder, agent, trust=trust)
    name = "policy.onnx" if agent is None else f"policy-{quote(str(agent), safe='')}.onnx"
    if out is None and "://" in str(directory):
        raise InputError("Name the file to write with --out, since the run is not on this machine.")
    file = Path(directory, name).expanduser() if out is None else Path(out).expanduser()
    if file.suffix != ".onnx" or not file.parent.is_dir():
        raise InputError(f"--out should be an .onnx file in a directory that exists, not {file}.")
    try:
        import onnxruntime

        from fedrl.results.onnx_graph import inputs_of, to_onnx
    except ImportError as error:
        raise InputError(
            f'Exporting needs {error.name}. In a clone of fedrl, run: pip install ".[onnx]"'
        ) from error

    observations = _trial_observations(policy)
    expected = np.array([policy.flat_scores(flat) for flat in observations], float)
    model, inputs = to_onnx(policy, expected.shape[1]).SerializeToString(), inputs_of(policy.layout)
    parts = np.split(observations, np.cumsum([math.prod(shape) for _, shape, _ in inputs])[:-1], axis=1)
    feed = {
        name: part.reshape(-1, *shape).astype(dtype)
        for (name, shape, dtype), part in zip(inputs, parts, strict=True)
    }
    [scores] = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(["scores"], feed)
    scale = np.abs(expected[np.abs(expected) < 1e300]).max(initial=0.0)
    if not np.allclose(scores, expected, rtol=0, atol=_TOLERANCE * scale):
        raise RunError("The ONNX graph disagrees with the policy, so no file was written.")
    with replacing(file) as draft:
        draft.write_bytes(model)
    described = {
        name: {"shape": ["batch", *shape], "dtype": np.dtype(dtype).name} for name, shape, dtype in inputs
    }
    return {
        "file": str(file),
        "inputs": described,
        "outputs": ["action", "scores", "probabilities"],
        "checked": _TRIALS,
    }


def _trial_observations(policy: Policy) -> NDArray[Any]:
    """Whole numbers within their bounds, and real ones around where the network expects them."""
    layout, rng = policy.layout, np.random.default_rng(0)
    shape = _TRIALS, layout.size
    whole = np.floor(
        np.clip(layout.low, -1e6, None) + rng.random(shape) * np.clip(layout.high - layout.low + 1, 0, 1e6)
    )
    if not isinstance(policy.scorer, Table) and layout.dtype == "float32":
        features = policy.scorer.features
        noise = rng.normal(size=shape) / np.where(features.scale == 0, 1, features.scale)
        whole = np.where(layout.categorical, whole, features.shift + noise)
    if mask := layout.mask_columns:
        whole[:, mask] = rng.random(shape)[:, mask] < 0.5 if policy.mask is None else 1
        whole[:, mask.start] = 1
    return np.asarray(whole.astype(np.float32), float)

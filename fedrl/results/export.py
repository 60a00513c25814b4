"""`fedrl.export`: a policy as an ONNX file, checked against the policy itself."""

import logging
import math
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from fedrl.core.policy import Policy, Table, load_policy, with_policy
from fedrl.core.spaces import MASK_KEY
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
        takes_mask = _takes_mask(policy, with_policy(folder), trust)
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
    masks = np.ones((_TRIALS, policy.spaces.actions), np.bool_)
    if takes_mask:
        masks[:, 1:] = np.random.default_rng(0).random(masks[:, 1:].shape) < 0.5
    expected = np.array(list(map(policy.flat_scores, observations, masks)), float)
    model, inputs = to_onnx(policy, takes_mask).SerializeToString(), inputs_of(policy.layout)
    parts = np.split(observations, np.cumsum([math.prod(shape) for _, shape, _ in inputs])[:-1], axis=1)
    feed = {
        name: part.reshape(-1, *shape).astype(dtype)
        for (name, shape, dtype), part in zip(inputs, parts, strict=True)
    }
    if takes_mask:
        feed[MASK_KEY] = masks
    [scores] = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(["scores"], feed)
    scale = np.abs(expected[np.abs(expected) < 1e300]).max(initial=0.0)
    if not np.allclose(scores, expected, rtol=0, atol=_TOLERANCE * scale):
        raise RunError("The ONNX graph disagrees with the policy, so no file was written.")
    with replacing(file) as draft:
        draft.write_bytes(model)
    described = {
        name: {"shape": ["batch", *part.shape[1:]], "dtype": part.dtype.name} for name, part in feed.items()
    }
    return {
        "file": str(file),
        "inputs": described,
        "outputs": ["action", "scores", "probabilities"],
        "checked": _TRIALS,
    }


def _takes_mask(policy: Policy, run: Path, trust: bool) -> bool:
    """Whether the env gives masks that neither the observation nor the policy's finite model holds."""
    if policy.layout.mask_columns or (policy.mask is not None and not policy.mask.all()):
        return False
    if policy.masked is not None:
        return policy.masked and policy.mask is None
    # An older policy file does not say, so its env is asked.
    from fedrl.algorithms.federated.specs import agent_specs
    from fedrl.core.env_runner import EnvRunner
    from fedrl.core.environments import make_env
    from fedrl.core.finite_models import optional_model
    from fedrl.job.load import load_job
    from fedrl.results.trust import require_trust

    try:
        job = load_job(run / "job.yaml")
        # Q-learning kept a mask without a model too.
        if policy.mask is not None and job.algorithm.name != "q-learning":
            return False
        require_trust(job, trust)
        with make_env(job, next((entry.args for entry in agent_specs(job)), None)) as env:
            return EnvRunner(env).masked and (policy.mask is None or optional_model(env) is None)
    except (InputError, RunError) as error:
        logging.getLogger("fedrl").warning(
            "The graph takes no action mask, since only the env can tell whether it gives one. %s", error
        )
        return False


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

"""Between the wire's messages and fedrl's own types. Whatever is decoded is checked first."""

import math
from hashlib import sha256
from typing import Any

import numpy as np

from fedrl.algorithms.federated.families import Family
from fedrl.algorithms.federated.members import Member, Terms, terms_of
from fedrl.algorithms.federated.messages import AnchorRequest, Request, ScoreRequest, UpdateRequest
from fedrl.algorithms.federated.rules import Vector
from fedrl.core.spaces import Layout
from fedrl.errors import InputError
from fedrl.sites.wire_pb2 import Key, Part, Settings, Spaces, Task
from fedrl_envs.mdp import MDP

PROTOCOL = 1
SERVICE = "fedrl.v1.Federation"
MAX_MESSAGE = 256 * 2**20
LIMITS = [("grpc.max_receive_message_length", MAX_MESSAGE), ("grpc.max_send_message_length", MAX_MESSAGE)]
MAX_PARAMETERS = MAX_MESSAGE // 32  # a task holds three vectors
SCORES = np.zeros(2)
"""The shape and type of a score and a success rate."""


def host_of(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16 and "/" not in host):
        raise InputError(f"{address!r} is not an address. Write HOST:PORT, such as 127.0.0.1:7600.")
    return host.strip("[]")


def pack(vector: Vector) -> bytes:
    return vector.astype(vector.dtype.newbyteorder("<"), copy=False).tobytes()


def unpack(data: bytes, like: Vector) -> Vector:
    if len(data) != like.nbytes:
        raise InputError(
            f"A vector has {len(data):,} bytes, where {len(like):,} {like.dtype} numbers are due."
        )
    return np.frombuffer(data, like.dtype.newbyteorder("<")).astype(like.dtype)


def task_of(request: Request) -> Task:
    task = Task(parameters=pack(request.parameters))
    if isinstance(request, ScoreRequest):
        task.kind, task.first_episode, task.episodes = Task.SCORE, request.first_episode, request.episodes
    elif isinstance(request, AnchorRequest):
        task.kind, task.round = Task.ANCHOR, request.round
    else:
        task.kind, task.round = Task.UPDATE, request.round
        task.lr, task.lrs = (
            (0.0, pack(request.lr)) if isinstance(request.lr, np.ndarray) else (request.lr, b"")
        )
        task.mean_anchor = b"" if request.mean_anchor is None else pack(request.mean_anchor)
    return task


def request_of(task: Task, like: Vector) -> Request:
    parameters = unpack(task.parameters, like)
    if task.kind in (Task.SCORE, Task.KEEP, Task.LEAVE):
        return ScoreRequest(parameters, task.first_episode, max(task.episodes, 1))
    if task.kind == Task.ANCHOR:
        return AnchorRequest(task.round, parameters)
    if task.kind != Task.UPDATE:
        raise InputError(f"The server sent a task of the unknown kind {task.kind}.")
    mean_anchor = unpack(task.mean_anchor, like) if task.mean_anchor else None
    return UpdateRequest(task.round, parameters, unpack(task.lrs, like) if task.lrs else task.lr, mean_anchor)


def spaces_of(member: Member, with_dynamics: bool) -> Spaces:
    terms = terms_of([member])
    layout = terms.layout
    parts = [
        Part(path=[Key(name=key) if isinstance(key, str) else Key(index=key) for key in path], shape=shape)
        for path, shape in zip(layout.paths, layout.shapes, strict=True)
    ]
    bounds: dict[str, Any] = {name: getattr(layout, name).tolist() for name in ("low", "high", "categorical")}
    spaces = Spaces(
        parts=parts, dtype=layout.dtype, first_action=terms.first_action, actions=terms.actions, **bounds
    )
    if (model := member.model) is not None:
        spaces.valid_actions = np.packbits(model.mask).tobytes()
        spaces.labels_digest = sha256(
            repr([list(model.state_names()), list(model.action_names())]).encode()
        ).digest()
        spaces.dynamics_digest = _dynamics_digest(model) if with_dynamics else b""
    return spaces


def terms_in(spaces: Spaces, on_model: bool = True, shared_dynamics: bool = False) -> Terms:
    paths = [[getattr(key, key.WhichOneof("key") or "name") for key in part.path] for part in spaces.parts]
    shapes = [list(part.shape) for part in spaces.parts]
    low, high, categorical = np.array(spaces.low), np.array(spaces.high), np.array(spaces.categorical, bool)
    if not (
        0 < sum(map(math.prod, shapes)) == len(low) == len(high) == len(categorical)
        and spaces.actions
        and spaces.dtype in ("float32", "uint8", "int16", "int32", "int64")
        and (low <= high).all()
        and np.isfinite([low, high])[:, categorical | (spaces.dtype != "float32")].all()
    ):
        raise InputError("The site's description of its spaces is malformed.")
    layout, mask = Layout(paths, shapes, low, high, categorical, spaces.dtype), None
    if spaces.valid_actions and on_model:
        pairs = (layout.states or 0) * spaces.actions
        if len(spaces.valid_actions) != (pairs + 7) // 8:
            raise InputError("The site's valid actions do not fit its spaces.")
        bits = np.unpackbits(np.frombuffer(spaces.valid_actions, np.uint8), count=pairs)
        mask = bits.astype(bool).reshape(-1, spaces.actions)
    return Terms(layout, spaces.first_action, spaces.actions, mask, shared_dynamics and mask is not None)


def difference(ours: Spaces, theirs: Spaces) -> str | None:
    """Why a site with `theirs` cannot share a policy with one that has `ours`."""
    if any(
        getattr(ours, key) != getattr(theirs, key) for key in ("parts", "low", "high", "categorical", "dtype")
    ):
        described = [terms_in(spaces).layout.describe() for spaces in (theirs, ours)]
        if described[0] == described[1]:
            return "its observations have other bounds"
        return "its observations are {}, and the federation's are {}".format(*described)
    if (ours.first_action, ours.actions) != (theirs.first_action, theirs.actions):
        return (
            f"it has {theirs.actions} actions from {theirs.first_action}, "
            f"and not {ours.actions} from {ours.first_action}"
        )
    if ours.valid_actions and theirs.valid_actions:
        if ours.labels_digest != theirs.labels_digest:
            return "its states or actions have other labels"
        if ours.valid_actions != theirs.valid_actions:
            return "its valid actions differ"
    return None


_PLAIN = (
    "rounds",
    "gamma",
    "entropy",
    "horizon",
    "batch_size",
    "baseline",
    "local_steps",
    "personalize",
    "server_lr",
    "server_momentum",
)


def settings_of(family: Family, own_local_steps: int | None) -> Settings:
    settings = family.settings
    return Settings(
        seed=family.job.seed,
        on_model=family.terms.mask is not None,
        shared_dynamics=family.terms.shared_dynamics,
        own_module=settings.module is not None,
        hidden=settings.hidden,
        network=settings.asks_for_network,
        tanh=settings.activation == "tanh",
        corrected=settings.name == "fast-fedpg",
        exact=settings.gradient == "exact",
        own_local_steps=own_local_steps,
        lr=settings.lr,
        server_optimizer=str(settings.server_optimizer).upper(),
        **{key: getattr(settings, key) for key in _PLAIN},
    )


def algorithm_in(settings: Settings) -> dict[str, Any]:
    """The keys of a job's `algorithm` section, still to be validated as one."""
    return {
        "name": "fast-fedpg" if settings.corrected else "fedavg-pg",
        "hidden": list(settings.hidden) if settings.network and not settings.own_module else None,
        "activation": "tanh" if settings.tanh else "relu",
        "gradient": "exact" if settings.exact else "sampled",
        "lr": settings.lr or None,
        "server_optimizer": Settings.Optimizer.Name(settings.server_optimizer).lower(),
        **{key: getattr(settings, key) for key in _PLAIN},
    }


def _dynamics_digest(model: MDP) -> bytes:
    """Equal for equal dynamics, however their rows are ordered or shared."""
    probe = np.cos(np.arange(model.states) ** 2.0)
    seen = np.append((model.rows @ probe)[model.row_of][model.mask], model.initial @ probe)
    return sha256(np.rint(seen * 2**24).astype("<i8").tobytes()).digest()[:8]

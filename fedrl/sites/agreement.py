"""The spaces that sites introduce themselves with, and the server's check that they can share a policy."""

import logging
import math
import secrets
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from fedrl.algorithms.federated.specs import ProblemSpec
from fedrl.core.spaces import MASK_KEY, Layout, Spaces, check_spaces
from fedrl.errors import InputError
from fedrl.storage.atomic import replacing
from fedrl.transport.grpc.wire_pb2 import Introduction, Key, Part
from fedrl_envs.mdp import MDP


def introduce(spaces: Spaces, model: MDP | None, with_dynamics: bool) -> Introduction:
    layout = spaces.layout
    parts = [
        Part(path=[Key(name=key) if isinstance(key, str) else Key(index=key) for key in path], shape=shape)
        for path, shape in zip(layout.paths, layout.shapes, strict=True)
    ]
    fields: dict[str, Any] = {name: getattr(layout, name).tolist() for name in ("low", "high", "categorical")}
    fields |= {"dtype": layout.dtype, "mask_key": layout.mask_key or ""}
    if model is not None:
        labels = repr([list(model.state_names()), list(model.action_names())]).encode()
        fields |= {
            "valid_actions": np.packbits(model.mask).tobytes(),
            "labels_digest": sha256(labels).digest(),
        }
        fields["dynamics_digest"] = model.dynamics_digest if with_dynamics else b""
    return Introduction(parts=parts, first_action=spaces.first_action, actions=spaces.actions, **fields)


def problem_in(told: Introduction) -> ProblemSpec:
    paths = [[getattr(key, key.WhichOneof("key") or "name") for key in part.path] for part in told.parts]
    shapes = [list(part.shape) for part in told.parts]
    low, high, categorical = np.array(told.low), np.array(told.high), np.array(told.categorical, bool)
    if not (
        0 < sum(map(math.prod, shapes)) == len(low) == len(high) == len(categorical)
        and told.actions
        and told.dtype in ("float32", "uint8", "int16", "int32", "int64")
        and (low <= high).all()
        and np.isfinite([low, high])[:, categorical | (told.dtype != "float32")].all()
    ):
        raise InputError("The site's description of its spaces is malformed.")
    mask_key = (told.mask_key or None) if told.HasField("mask_key") else MASK_KEY
    layout, mask = Layout(paths, shapes, low, high, categorical, told.dtype, mask_key), None
    if told.valid_actions:
        pairs = (layout.states or 0) * told.actions
        if len(told.valid_actions) != (pairs + 7) // 8:
            raise InputError("The site's valid actions do not fit its spaces.")
        bits = np.unpackbits(np.frombuffer(told.valid_actions, np.uint8), count=pairs)
        mask = bits.astype(bool).reshape(-1, told.actions)
    return ProblemSpec(Spaces(layout, told.first_action, told.actions), mask, bool(told.dynamics_digest))


class Agreement:
    """What all sites have in common. It is fixed once training begins, and kept in `file`."""

    def __init__(self, file: Path) -> None:
        self._file, self.agreed = file, Introduction.FromString(file.read_bytes()) if file.exists() else None
        self.run = (self.agreed and self.agreed.run) or secrets.randbits(31) + 1

    def admit(self, name: str, theirs: Introduction, others: list[Introduction]) -> None:
        agreed, refusal, spaces = (
            self.agreed,
            f"{name} cannot share the federation's policy:",
            problem_in(theirs).spaces,
        )
        for ours in [agreed] if agreed else others:
            check_spaces(spaces, f"{refusal} it", problem_in(ours).spaces, "the federation")
            if ours.valid_actions and theirs.valid_actions:
                if ours.labels_digest != theirs.labels_digest:
                    raise InputError(f"{refusal} its states or actions have other labels.")
                if ours.valid_actions != theirs.valid_actions:
                    raise InputError(f"{refusal} its valid actions differ.")
        if agreed is None:
            return
        if agreed.valid_actions and not theirs.valid_actions:
            raise InputError(f"{refusal} training has begun on finite models, and it has none.")
        if not agreed.run:  # format 1 had another digest, so the first site to come back gives the new one
            agreed.run, agreed.dynamics_digest = self.run, agreed.dynamics_digest and theirs.dynamics_digest
            self.save()
        if agreed.dynamics_digest not in (b"", theirs.dynamics_digest):
            raise InputError(f"{refusal} training has begun on shared dynamics, and its own differ.")
        if theirs.changed and name not in agreed.changed_sites:
            logging.getLogger("fedrl").warning("%s is back with other code or data than it began with.", name)
            agreed.changed_sites.append(name)
            self.save()

    def settle(self, joined: list[Introduction]) -> None:
        self.agreed = agreed = Introduction.FromString(joined[0].SerializeToString())
        agreed.run = self.run
        agreed.ClearField("changed_sites")
        if not all(told.valid_actions for told in joined):
            agreed.valid_actions = b""
        if not agreed.valid_actions or any(told.dynamics_digest != agreed.dynamics_digest for told in joined):
            agreed.dynamics_digest = b""

    def save(self) -> None:
        assert self.agreed
        with replacing(self._file) as draft:
            draft.write_bytes(self.agreed.SerializeToString())

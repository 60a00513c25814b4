"""The few calls that every algorithm offers to the training loop."""

import logging
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from fedrl.core.policy import Policy
from fedrl.core.sections import Setup
from fedrl.core.settings import AlgorithmSettings
from fedrl.storage.directory import Metrics as Metrics
from fedrl.storage.directory import State as State


class Progress(NamedTuple):
    position: int
    budget: int | None
    unit: str
    metrics: Metrics
    share: float | None = None
    """How much is done, where `position` is too coarse to tell."""


def warn_unused(address: str | None) -> None:
    if address is not None:
        logging.getLogger("fedrl").warning("This job needs no Ray, so it runs here and not on %s.", address)


class Trainer(ABC):
    """Building one checks its settings against the env, and starts nothing."""

    settings: AlgorithmSettings
    """With the defaults that depend on the env or on other keys written out."""
    setup: Setup
    unit: str
    """What `position` counts. Its plural is the key of the position in metrics and results."""
    reports: frozenset[str] = frozenset()
    """The keys of `stop` that this run's metrics can meet."""
    whole = True
    """Whether the state may be saved after `Interrupted` has come out of one of these methods."""

    @property
    def measures(self) -> frozenset[str]:
        """The scores in its metrics."""
        measures = {"mean_return" if key == "train_return" else key for key in self.reports}
        exact = "gap" in self.reports or "eval_return" not in self.reports
        return frozenset(measures | {"value"} if exact else measures)

    @property
    @abstractmethod
    def position(self) -> int: ...

    def running(self, address: str | None) -> AbstractContextManager[object]:
        """Holds whatever `advance` needs, such as actors."""
        warn_unused(address)
        return nullcontext()

    def finished(self) -> str | None:
        """Why there is nothing left to do, for an algorithm that can tell by itself."""
        return None

    @abstractmethod
    def advance(self, until: int) -> list[Metrics]:
        """Train up to this position. Neither the outcome nor the rows may depend on how a run is cut up."""

    def take_rows(self) -> list[Metrics]:
        """After an `advance` that was interrupted: the rows of the training that it has kept."""
        return []

    def flush(self) -> Metrics:
        """When the run stops: the metrics that no row has carried yet."""
        return {}

    @abstractmethod
    def evaluate(self) -> Metrics:
        """Score the present policy, without disturbing training."""

    @abstractmethod
    def summary(self) -> Metrics:
        """This algorithm's part of the result."""

    @abstractmethod
    def policy(self) -> Policy | None: ...

    def agent_policies(self) -> dict[str, Policy]:
        return {}

    def conclude(self) -> None:  # noqa: B027
        """Do what follows the last step of training, and may change the policies."""

    def write_extras(self, directory: Path) -> None:  # noqa: B027
        """Add this algorithm's own files to a finished run."""

    def close(self) -> None:  # noqa: B027
        """Release the envs."""

    def fingerprint(self) -> int:
        """A checksum of the data that the job reads. A run cannot be resumed on other data."""
        return 0

    @abstractmethod
    def get_state(self) -> State: ...

    @abstractmethod
    def set_state(self, state: State) -> None: ...

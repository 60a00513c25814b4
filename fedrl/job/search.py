"""The sections `search`, which says what varies, and `tune`, which says how to go through it."""

import re
from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from fedrl.core.settings import Section

KINDS = ("grid", "choice", "range", "cases")
_ARGUMENTS = {"args", "module_args"}
_AGENT_NAME = re.compile(r"agents\.\d+\.name")


class Dimension(Section):
    grid: list[Any] | None = Field(default=None, min_length=1)
    """Try each of these values. A bare list means the same."""
    choice: list[Any] | None = Field(default=None, min_length=1)
    """Draw one of these values."""
    range: tuple[float, float] | None = None
    """Draw a number between these two."""
    log: bool = False
    """Draw the number's logarithm uniformly."""
    integer: bool = False
    """Draw a whole number. Both ends can come up."""
    cases: dict[str, dict[str, Any]] | None = Field(default=None, min_length=1)
    """A grid of named cases, each of which sets several keys. The dimension's own name is then free."""

    @model_validator(mode="before")
    @classmethod
    def _bare_list(cls, data: object) -> object:
        return {"grid": data} if isinstance(data, list) else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError("Give one of grid, choice, range or cases.")
        if self.range is None:
            if self.log or self.integer:
                raise ValueError("`log` and `integer` go with a range.")
        elif not self.range[0] < self.range[1]:
            raise ValueError("A range goes from a lower number to a higher one.")
        elif self.log and self.range[0] <= 0:
            raise ValueError("A log range must be above 0.")
        elif self.integer and any(end % 1 for end in self.range):
            raise ValueError("An integer range needs whole numbers at its ends.")
        return self

    @property
    def options(self) -> list[Any]:
        """The values, or the names of the cases. A range has none."""
        return self.grid or self.choice or list(self.cases or ())

    def settings(self, key: str, value: Any) -> dict[str, Any]:
        """The job's keys that this value sets."""
        return self.cases[value] if self.cases else {key: value}

    def imports(self, key: str) -> list[str]:
        """Each text among the options that may name code of the user's own."""
        settings = (pair for option in self.options for pair in self.settings(key, option).items())
        return [path for name, value in settings for path in _import_paths(name, value) if ":" in path]


def dotted_keys(search: dict[Any, Any], job: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`algorithm: {lr: ...}` is `algorithm.lr: ...`, which is also how an override of the latter arrives."""
    for name, value in search.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and value and not _is_dimension(key, value, job):
            yield from dotted_keys(value, job, f"{key}.")
        else:
            yield key, value


def _is_dimension(key: str, fields: dict[Any, Any], job: Any) -> bool:
    """Where the user names the keys, `grid` or `log` is one of those, unless the options are sections too."""
    parts = key.split(".")
    for part in parts:
        children = dict(enumerate(job)) if isinstance(job, list) else job if isinstance(job, dict) else {}
        job = next((child for name, child in children.items() if str(name) == part), None)
    begins_arguments = parts[-1] in _ARGUMENTS and _ARGUMENTS.isdisjoint(parts[:-1])
    if not (
        begins_arguments or (_among_arguments(key) and isinstance(job, dict) and job.keys() & fields.keys())
    ):
        return any(name in Dimension.model_fields for name in fields)
    cases = fields.get("cases")
    options = list(cases.values()) if isinstance(cases, dict) else fields.get("grid") or fields.get("choice")
    return isinstance(options, list) and any(isinstance(option, dict) for option in options)


def _among_arguments(key: str) -> bool:
    return not _ARGUMENTS.isdisjoint(key.split("."))


def _import_paths(key: str, value: Any) -> Iterator[str]:
    """Arguments and agents' names are only ever text."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _import_paths(f"{key}.{name}", item)
    elif isinstance(value, str) and not (_among_arguments(key) or _AGENT_NAME.fullmatch(key)):
        yield value


class Tune(Section):
    method: Literal["grid", "random", "optuna"] | None = None
    """Absent: `grid` if every dimension is a grid, else `random`, which still goes through each grid."""
    scheduler: Literal["asha", "pbt"] | None = None
    """`asha` stops poor trials early. `pbt` makes them copy and mutate better ones."""
    trials: int | None = Field(default=None, ge=1, le=10_000)
    """The budget in trials. Absent: the grid, or 20 draws (8 with `pbt`), or as many as `seconds` allow."""
    seconds: PositiveFloat | None = None
    """The budget in time."""
    objective: Literal["final", "area", "steps"] = "final"
    """The final score, the mean score over all evaluations, or the env steps to `threshold`."""
    metric: Literal["value", "gap", "eval_return", "success_rate", "mean_return"] | None = None
    """The score. Absent: `value` on a finite model, else `eval_return`."""
    threshold: float | None = None
    """The score to reach, for the objective `steps`."""
    stages: int = Field(default=10, ge=1, le=1000)
    """The equal parts of a trial's budget, after each of which a scheduler decides."""
    parallel: PositiveInt | None = None
    """The most trials at once. Absent: as many as the CPUs hold."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.objective == "steps") != (self.threshold is not None):
            raise ValueError("`objective: steps` and `threshold` go together.")
        if self.scheduler == "pbt" and (self.method == "optuna" or self.objective != "final"):
            raise ValueError("`pbt` takes the objective `final`, and no Optuna.")
        return self

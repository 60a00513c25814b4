"""A search's configurations: the job that each one is, and Tune's picture of them."""

import math
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice, product
from typing import Any

import numpy as np

from fedrl.errors import InputError
from fedrl.job.load import imported, load_job
from fedrl.job.overrides import assign
from fedrl.job.schema import Job
from fedrl.job.search import Dimension
from fedrl.masking import masked
from fedrl.runs.loop import Loop, Outline
from fedrl.text import setting

Point = dict[str, float]
"""By dimension: the number drawn from a range, or else the index of the option."""

SEEDS = 3
MAX_TRIALS = 10_000
_NOT_SEARCHED = ("seed", "seeds", "resources", "checkpoint", "search", "tune", "code", "format")
MOST_CHECKED = 300  # combinations whose envs are made before the search


class Space:
    def __init__(self, job: Job) -> None:
        self.seeds = job.seeds or SEEDS
        self.job = imported(job).model_copy(update={"seeds": self.seeds})
        self.dimensions, self.tune = job.search or {}, job.tune
        self._base = job.model_dump(mode="json", exclude={"search", "tune", "seeds"}, exclude_unset=True)
        self.grid_size = math.prod(len(d.options) for d in self.dimensions.values() if d.grid or d.cases)
        self._drawn = [key for key, d in self.dimensions.items() if d.range or d.choice]
        self.method = self.tune.method or ("random" if self._drawn else "grid")
        self.keys = {
            key
            for name, d in self.dimensions.items()
            for value in d.options or [0]
            for key in d.settings(name, value)
        }
        self.trials = self._count_trials()
        self._check_keys()

    def values(self, point: Point) -> dict[str, Any]:
        """The point as it is shown: in the user's own terms, with a secret masked and numbered."""
        values = {}
        for key, dimension in self.dimensions.items():
            value = _value(dimension, point[key])
            shown = masked({key: value})[key] if dimension.grid or dimension.choice else value
            values[key] = value if shown == value else f"{setting(shown)} #{int(point[key]) + 1}"
        return values

    def job_at(self, point: Point) -> Job:
        data = deepcopy(self._base)
        for name, dimension in self.dimensions.items():
            for key, value in dimension.settings(name, _value(dimension, point[name])).items():
                assign(data, key, deepcopy(value))
        return load_job(data, imports=True)

    def check(self) -> list[Outline]:
        """Refuse a combination that cannot run. Ranges are tried at their ends and within."""
        axes = [_probes(dimension) for dimension in self.dimensions.values()]
        rng, outlines = np.random.default_rng(0), []
        combinations: Any = product(*axes)
        if math.prod(map(len, axes)) > MAX_TRIALS:
            combinations = ([rng.choice(axis).item() for axis in axes] for _ in range(MAX_TRIALS // 10))
        combinations = list(combinations)
        built = set(rng.permutation(len(combinations))[:MOST_CHECKED].tolist())
        for index, combination in enumerate(combinations):
            point = dict(zip(self.dimensions, combination, strict=True))
            try:
                job = self.job_at(point)
                if index in built:
                    outlines.append(Loop.outline(job.in_one_process()))
            except InputError as error:
                hint = " For a range of whole numbers, add `integer: true`." * (
                    "whole number, not" in str(error)
                )
                raise InputError(f"With {describe(self.values(point))}: {error}{hint}") from error
        return outlines

    def domains(self, grids: bool) -> dict[str, Any]:
        """Tune's search space. Without `grids`, a grid is a choice."""
        from ray import tune

        def domain(dimension: Dimension) -> Any:
            if dimension.range is None:
                indices = list(range(len(dimension.options)))
                return tune.grid_search(indices) if grids and not dimension.choice else tune.choice(indices)
            low, high = dimension.range
            if dimension.integer:
                return (tune.lograndint if dimension.log else tune.randint)(int(low), int(high) + 1)
            return (tune.loguniform if dimension.log else tune.uniform)(low, high)

        return {key: domain(dimension) for key, dimension in self.dimensions.items()}

    def points(self) -> list[Point]:
        """Of a grid or random search. A larger budget begins with the same ones."""
        from ray.tune.search.variant_generator import generate_variants

        def endless(rng: np.random.Generator) -> Iterator[Point]:
            seen, copies_diverge = set(), self.tune.scheduler == "pbt"
            while True:
                variants = [v for _, v in generate_variants(self.domains(grids=True), random_state=rng)]
                order = rng.permutation(len(variants)) if self.method == "random" else range(len(variants))
                for index in order:
                    point = {key: np.asarray(number).item() for key, number in variants[index].items()}
                    if copies_diverge or tuple(point.values()) not in seen:
                        seen.add(tuple(point.values()))
                        yield point

        return list(islice(endless(np.random.default_rng(self.job.seed)), self.trials))

    def within(self, point: Point) -> Point:
        """The point with each number brought back into its range."""
        ranges = {key: dimension.range for key, dimension in self.dimensions.items()}
        return {
            key: type(point[key])(np.clip(point[key], *ends)) if ends else point[key]
            for key, ends in ranges.items()
        }

    def _count_trials(self) -> int:
        tune = self.tune
        if self.method == "grid" and self._drawn:
            raise InputError(f"tune.method is grid, but search.{self._drawn[0]} is not a grid.")
        draws = 8 if tune.scheduler == "pbt" else 1000 if tune.seconds else 20
        passes = math.ceil(draws / self.grid_size) if self._drawn else 1
        trials = tune.trials or (draws if self.method == "optuna" else passes * self.grid_size)
        if self.method != "optuna" and tune.scheduler != "pbt":
            trials = int(min(trials, math.prod(map(_size, self.dimensions.values()))))
        if (count := max(trials, self.grid_size * (self.method != "optuna"))) > MAX_TRIALS:
            raise InputError(f"The search has {count:,} trials, and the limit is {MAX_TRIALS:,}.")
        return trials

    def _check_keys(self) -> None:
        mutable = [f"algorithm.{key}" for key in self.job.algorithm.mutable_keys]
        for key in sorted(self.keys):
            if key.partition(".")[0] in _NOT_SEARCHED or key == "algorithm.personalize":
                raise InputError(f"{key} cannot be searched." + " Set `seeds` to a count." * (key == "seed"))
            if self.tune.scheduler == "pbt" and ".".join(key.split(".")[:2]) not in mutable:
                raise InputError(
                    f"pbt cannot change {key} in mid-run. It can change: {', '.join(mutable) or 'nothing'}."
                )
        if dict(self.job.algorithm).get("timeout"):
            raise InputError("A trial keeps its agents in one process, so it takes no algorithm.timeout.")


def describe(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in values.items()
    )


def _value(dimension: Dimension, number: float) -> Any:
    if dimension.range is None:
        return dimension.options[int(number)]
    return round(number) if dimension.integer else float(number)


def _size(dimension: Dimension) -> float:
    if dimension.range is None:
        return len(dimension.options)
    return dimension.range[1] - dimension.range[0] + 1 if dimension.integer else math.inf


def _probes(dimension: Dimension) -> list[float]:
    if dimension.range is None:
        return list(range(len(dimension.options)))
    low, high = dimension.range
    return [low, low + (high - low) / math.pi, high]

"""Solve x = b + M x, where M is a discounted transition matrix.

No one method suits every chain. A small one is factorised densely. A large one that mixes fast yields to
a few sweeps, while its sparse LU would fill in. One that drifts (a cycle, a tree, a finite horizon) yields
to BiCGSTAB with a Gauss-Seidel sweep along the drift. One that diffuses slowly has narrow separators, and
so a cheap sparse LU. They are tried in that order. Choices rest on counts, never on the clock, so that
results repeat.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import eye_array

from fedrl.tabular._kernels import solvers
from fedrl.tabular._kernels.base import Floats, Indices
from fedrl.tabular._sparse import Sparse

EPSILON = float(np.finfo(np.float64).eps)
DENSE_SIZE = 128
_FAST_MIXING = 0.85
_LIKELY = 0.5
"""The share of the likeliest move's chance below which a move is a slip, and no part of the drift."""
_FIRST_ITERATIONS = 25
_MOST_ITERATIONS = 3000
_ITERATIONS_A_DIGIT = 12
"""About what BiCGSTAB needs on a chain that is too slow for its first iterations."""
_FEW_NEIGHBOURS = 64
_LOOSEST = 1e-3
"""Where sweeps fail, a residual above this share of b can hide an error that is larger than x."""

Solver = Callable[[Floats, float], Floats]
"""From b and a goal for the residual, an approximate x."""


class LinearSystem:
    """I - M for a non-negative M whose rows sum to less than 1. Factors are kept for later solves."""

    def __init__(self, matrix: Sparse, total_leak: float | None = None) -> None:
        """`total_leak` is the sum of I - M. A caller that knows it spares `estimate` a pass over M."""
        self._matrix, self._total_leak = matrix, total_leak
        self._dense_factors: Floats | None = None
        self._sparse_factors: Any = None

    def sweep(self, target: Floats, goal: float, limit: int) -> Floats:
        """Approach x from below, for at most `limit` sweeps or until the residual is within `goal`."""
        return solvers.series(*self._matrix, target, goal, limit, 0.0)[0]

    def estimate(self, target: Floats, goal: float) -> Floats | None:
        """x, with a residual of about `goal`. None unless the chain is large and mixes fast."""
        size = len(target)
        if size <= DENSE_SIZE:
            return None
        total_leak = max(self._total_leak or size - self._matrix.weights.sum(), EPSILON * size)
        solution, residual = solvers.deflated_gauss_seidel(
            *self._matrix, target, total_leak, goal, _FAST_MIXING
        )
        return solution if residual <= goal else None

    def solve(self, target: Floats, *, transposed: bool = False, goal: float = 0.0) -> Floats:
        """x, with a residual within `goal` or at the level of rounding."""
        if len(target) <= DENSE_SIZE:
            if self._dense_factors is None:
                self._dense_factors = solvers.dense_factors(*self._matrix)
            return solvers.dense_solve(self._dense_factors, target, transposed)
        if goal and not transposed:
            solution, residual = self._sweep_while_fast(target, goal)
            # Far above rounding, the sweeps' own account of the residual needs no check.
            if residual <= goal and EPSILON * _max_norm(solution) < 0.01 * goal:
                return solution
        scale = _max_norm(target)
        if not math.isfinite(scale + self._matrix.weights.sum()):
            return np.full(len(target), np.nan)
        if scale == 0.0:
            return np.zeros(len(target))
        goal = min(goal, _LOOSEST * scale)
        if self._sparse_factors is None:
            refined = self._iterate(target / scale, transposed, goal / scale)
            if refined is not None:
                return refined * scale
            self._sparse_factors = _sparse_lu(self._matrix)
        return np.asarray(self._sparse_factors.solve(target, "T" if transposed else "N"))

    def _sweep_while_fast(self, target: Floats, goal: float) -> tuple[Floats, float]:
        return solvers.series(*self._matrix, target, goal, _MOST_ITERATIONS, _FAST_MIXING)

    def _iterate(self, target: Floats, transposed: bool, goal: float) -> Floats | None:
        """Iterative refinement by each method for as long as it pays. None if LU is the better choice."""
        matrix = self._matrix.transposed(len(target)) if transposed else self._matrix
        norm = _sum_norm if transposed else _max_norm  # The one in which the matrix contracts.
        solution, residual, error = np.zeros(len(target)), target, norm(target)
        for solver in self._solvers(matrix, transposed, goal):
            while True:
                aim = max(0.9 * goal, 1e-10 * error, 0.25 * EPSILON * norm(solution))
                trial = solution + solver(residual, aim)
                trial_residual = target - (trial - matrix.dot(trial))
                previous, trial_error = error, norm(trial_residual)
                if trial_error < error:
                    solution, residual, error = trial, trial_residual, trial_error
                rounding = EPSILON * norm(solution)
                if error <= max(goal, 2 * rounding):
                    return solution
                if error > 0.01 * previous:
                    break
            if error <= (int(matrix.lengths.max()) + 4) * rounding:
                return solution
        return None

    def _solvers(self, matrix: Sparse, transposed: bool, goal: float) -> Iterator[Solver]:
        if not transposed:
            yield lambda target, goal: self._sweep_while_fast(target, goal)[0]
        order = _against_the_drift(self._matrix)
        if transposed:
            order = order[::-1].copy()
        norm = _sum_norm if transposed else _max_norm

        def krylov(iterations: int) -> Solver:
            return lambda target, goal: _bicgstab(
                lambda vector: vector - matrix.dot(vector),
                lambda vector: solvers.gauss_seidel(*matrix, order, vector),
                target,
                lambda residual: norm(residual) / goal,
                iterations,
            )

        yield krylov(_FIRST_ITERATIONS)
        iterations = min(_lu_cost(matrix), _MOST_ITERATIONS)
        if iterations > max(_FIRST_ITERATIONS, _ITERATIONS_A_DIGIT * -math.log10(max(goal, EPSILON))):
            yield krylov(iterations)


def _against_the_drift(matrix: Sparse) -> Indices:
    """The rows, each after its likely successors, and where there is no cycle after all of them."""
    order = np.arange(matrix.height, dtype=np.int32)
    for share in (0.0, _LIKELY):
        order = solvers.postorder(*matrix, order, share)
    return order


def _max_norm(vector: Floats) -> float:
    return float(np.abs(vector).max())


def _sum_norm(vector: Floats) -> float:
    return float(np.abs(vector).sum())


def _dot(left: Floats, right: Floats) -> np.float64:
    """Not BLAS, whose sums depend on its number of threads."""
    return np.float64(np.einsum("i,i", left, right))


@np.errstate(all="ignore")
def _bicgstab(
    apply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    target: Floats,
    excess: Callable[[Floats], float],
    iterations: int,
) -> Floats:
    """The best iterate of BiCGSTAB (van der Vorst 1992), up to the first whose residual's excess is <= 1."""
    # The usual shadow, the first residual, breaks down when that is a single reward or start state.
    shadow = np.random.default_rng(0).random(len(target))
    solution = best = np.zeros(len(target))
    residual = direction = target
    least, rho = excess(target), _dot(shadow, target)
    for _ in range(iterations):
        step = precondition(direction)
        image = apply(step)
        alpha = rho / _dot(shadow, image)
        solution, residual = solution + alpha * step, residual - alpha * image
        if excess(residual) <= 1.0:
            return solution
        step = precondition(residual)
        smoothed = apply(step)
        omega = _dot(smoothed, residual) / _dot(smoothed, smoothed)
        solution, residual = solution + omega * step, residual - omega * smoothed
        current = excess(residual)
        if current < least:
            best, least = solution, current
        if current <= 1.0 or not math.isfinite(current):
            break
        previous, rho = rho, _dot(shadow, residual)
        direction = residual + (rho / previous) * (alpha / omega) * (direction - omega * image)
    return best


def _lu_cost(matrix: Sparse) -> int:
    """Roughly how many BiCGSTAB iterations a sparse LU costs, taking the bandwidth for the densest block."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size = matrix.height
    graph = matrix.to_scipy(size)
    graph = graph + graph.T
    # A hub, such as a restart state, is eliminated last at no cost, but would widen the band to everything.
    ordinary = np.diff(graph.indptr) <= max(8 * math.isqrt(size), 4 * graph.nnz // size)
    graph = graph[ordinary][:, ordinary]
    place = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    sources, targets = graph.nonzero()
    band = int(np.abs(place[sources] - place[targets]).max(initial=0))
    return ((1000 + 15 * band) * size + band**3 // 4) // (30 * size + 8 * len(matrix.columns))


def _sparse_lu(matrix: Sparse) -> Any:
    from scipy.sparse.linalg import splu

    system = eye_array(matrix.height, format="csc") - matrix.to_scipy(matrix.height).tocsc()
    # Minimum degree leaves half the fill of COLAMD on a grid, but takes quadratic time where there is a hub.
    local = max(np.diff(system.indptr).max(), matrix.lengths.max()) <= _FEW_NEIGHBOURS
    ordering = "MMD_AT_PLUS_A" if local else "COLAMD"
    return splu(
        system, ordering, diag_pivot_thresh=0.0, relax=1, panel_size=4, options={"SymmetricMode": bool(local)}
    )

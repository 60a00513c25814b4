"""The agents as a strategy's round sees them. It gets aggregates of their replies, and never a single one."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fedrl.algorithms.federated.aggregation import Array, Rule, mean, root_mean_square
from fedrl.algorithms.federated.strategy import frozen
from fedrl.errors import DivergedError, NotFiniteError
from fedrl.text import listed
from fedrl.transport.messages import Arrays, Call, Transport

OBSERVE = "@observe"
"""Asks for sums of the observations in a call's rollouts, and names them in the reply."""


@dataclass
class Exchanges:
    """One round's calls. It counts them, and notes who was `absent` and whose reply was `dropped`."""

    transport: Transport
    names: list[str]
    weights: Array
    round: int
    totals: Counter[str]
    context: Arrays = field(default_factory=dict)
    """Goes with every call. Its names begin with @."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    largest: dict[str, tuple[float, int, float]] = field(default_factory=dict)
    """By method: the largest number in any reply, the agent that sent it, and the others' largest."""
    input_sums: Array | None = None
    asking: bool = False
    """Still true if the transport has raised."""

    def ask(self, method: str, arrays: Arrays, asked: list[int]) -> tuple[list[int], dict[str, Array]]:
        """The agents whose replies can be used, in order, and those replies stacked."""
        call = Call(method, self.round, frozen(arrays) | self.context)
        self.asking = True
        replies = self.transport.ask(dict.fromkeys(asked, call))
        self.asking = False
        self.totals["exchanges"] += 1
        self.totals["bytes_down"] += _bytes(call.arrays) * len(asked)
        self.totals["env_steps"] += sum([reply.env_steps for reply in replies.values()])
        self.totals["bytes_up"] += sum([_bytes(reply.arrays) for reply in replies.values()])

        kept = _alike({agent: replies[agent].arrays for agent in sorted(replies)}, call.arrays)
        stacks = {
            name: np.array([replies[i].arrays[name] for i in kept])
            for i in kept[:1]
            for name in replies[i].arrays
        }
        sizes = np.zeros(len(kept))
        for name, stack in stacks.items():
            largest = np.abs(stack).reshape(len(kept), -1).max(axis=1, initial=0)
            sizes = np.maximum(sizes, 0 * largest if name == OBSERVE else largest)  # 0 * inf is not finite
        if not (finite := np.isfinite(sizes)).all():
            kept, sizes = np.compress(finite, kept).tolist(), sizes[finite]
            stacks = {name: stack[finite] for name, stack in stacks.items()}
        if len(kept) < len(asked):
            self._note("absent", set(asked) - replies.keys())
            self._note("dropped", replies.keys() - set(kept))
        if not kept:
            if len(asked) < len(self.names):  # the others stand in for a cohort that gave nothing
                return self.ask(method, arrays, list(range(len(self.names))))
            raise self._nothing_usable(method, any(reply.arrays for reply in replies.values()))

        if OBSERVE in stacks:
            del self.context[OBSERVE]
            self.input_sums = mean(stacks.pop(OBSERVE), self.weights[kept])
        *_, others, top = sorted([0.0, *sizes.tolist()])
        self.largest[method] = top, kept[sizes.argmax()], others
        return kept, stacks

    def _note(self, key: str, agents: Iterable[int]) -> None:
        if named := [self.names[agent] for agent in sorted(agents)]:
            self.left_out[key] = list(dict.fromkeys([*self.left_out.get(key, ()), *named]))

    def _nothing_usable(self, method: str, answered: bool) -> Exception:
        names = listed(self.names)
        if self.totals["exchanges"] == 1:  # no step has been taken yet
            if answered:
                return NotFiniteError(
                    f"The first replies are not finite ({names}). Check the rewards and `{method}`."
                )
            return NotFiniteError(f"Every env gave a reward or an observation that is not finite ({names}).")
        return DivergedError(
            f"No agent gave a finite reply in round {self.round + 1} ({names}). "
            f"Check the rewards and `{method}`, or lower lr."
        )


@dataclass
class Agents:
    """Those that take part in this round. One that misses an exchange sits out the rest."""

    _exchanges: Exchanges
    _rule: Rule
    _seed: int
    _present: list[int]

    def __len__(self) -> int:
        return len(self._present)

    @property
    def round(self) -> int:
        """Counted from 0."""
        return self._exchanges.round

    def aggregate(self, method: Callable[..., Arrays], /, rms: bool = False, **arrays: Any) -> Arrays:
        """Call an `at_agent` method, and aggregate each entry of the replies: by default, its weighted mean.

        With `rms`, each entry's root mean square over the agents comes too, as `NAME_rms`.
        """
        self._present, stacks = self._exchanges.ask(method.__name__, arrays, self._present)
        weights = self._exchanges.weights[self._present]
        aggregates = {name: self._rule(stack, weights) for name, stack in stacks.items()}
        for name, stack in stacks.items() if rms else ():
            aggregates[f"{name}_rms"] = root_mean_square(stack, weights, self._rule)
        return {name: value if value.ndim else value.item() for name, value in aggregates.items()}

    def sample(self, fraction: float) -> Self:
        """That share of these agents, drawn by the seed and the round."""
        size = max(round(fraction * len(self)), 1)
        if size == len(self):
            return self
        drawn = np.random.default_rng([self._seed, self.round]).choice(self._present, size, replace=False)
        return replace(self, _present=sorted(drawn.tolist()))


def _alike(replies: dict[int, Arrays], sent: Arrays) -> list[int]:
    """The agents whose replies have the commonest form. In a tie, shapes that the call had count for more."""
    forms: dict[frozenset[tuple[str, Any, Any]], list[int]] = {}
    for agent, reply in replies.items():
        if reply:
            form = frozenset(
                [(name, getattr(a, "shape", ()), getattr(a, "dtype", 0)) for name, a in reply.items()]
            )
            forms.setdefault(form, []).append(agent)
    if len(forms) <= 1:
        return next(iter(forms.values()), [])
    known = {(), *map(np.shape, sent.values())}
    return forms[max(forms, key=lambda form: (len(forms[form]), sum(shape in known for _, shape, _ in form)))]


def _bytes(arrays: Arrays) -> int:
    return sum([array.nbytes for array in arrays.values() if isinstance(array, np.ndarray)])

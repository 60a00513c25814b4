"""A federated algorithm is a `Strategy`: the server's round, and the methods that it calls at the agents."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar

import numpy as np

from fedrl.algorithms.federated.aggregation import Array
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.errors import InputError
from fedrl.transport.messages import Arrays

if TYPE_CHECKING:
    from fedrl.algorithms.federated.agents import Agents

Method = TypeVar("Method", bound=Callable[..., Arrays])


def at_agent(method: Method) -> Method:
    """Marks a method `(self, agent, **arrays) -> arrays` that the server may call at the agents."""
    vars(method)["at_agent"] = True
    return method


class Strategy(ABC):
    """One instance may serve the server and many agents, so it holds its settings and nothing else."""

    Settings: ClassVar[type[StrategySettings]] = StrategySettings
    stateful: ClassVar[bool] = False
    """Whether agents keep anything from call to call, in `agent.memory`."""
    shared: ClassVar[bool] = True
    """False: each agent runs the rounds by itself, and ends with a policy of its own."""
    settings: Any

    def __init__(self, settings: StrategySettings) -> None:
        vars(self)["settings"] = settings

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise InputError(
            f"{type(self).__name__} sets self.{name}, which no checkpoint would hold. "
            "Keep it in the server's state, or in agent.memory."
        )

    def start(self, parameters: Array) -> Arrays:
        """The server's first state. Its entry `parameters` is always the policy."""
        return {"parameters": parameters}

    @abstractmethod
    def round(self, state: Arrays, agents: "Agents") -> tuple[Arrays, dict[str, float]]:
        """The server's next state, and this round's metrics."""

    def rescale(self, state: Arrays, convert: Callable[[Array], Array]) -> Arrays:
        """The state for a new scaling of the inputs. `convert` gives parameters that act as before."""
        return self.start(convert(state["parameters"]))

    def rescale_memory(self, memory: Arrays) -> Arrays:
        """What an agent keeps when the server's state is rescaled."""
        return {}


def frozen(arrays: Arrays) -> Arrays:
    """The same values, as any transport or checkpoint gives them back: read-only arrays and plain numbers."""
    if not isinstance(arrays, dict):
        raise InputError(f"A strategy's messages and states are dicts of arrays, not {arrays!r:.80}.")
    values = dict(arrays)
    for name, value in arrays.items():
        if type(name) is str and (type(value) in (float, int, bool) or _is_frozen(value)):
            continue
        try:
            array = np.asarray(value, order="C").view()
        except ValueError:  # such as a list of arrays of different shapes
            array = np.array(None)
        if array.dtype.kind not in "biuf" or not isinstance(name, str):
            raise InputError(
                f"A strategy sends and keeps named arrays and numbers, not {name!r}: {value!r:.80}."
            )
        array.flags.writeable = False
        values[name] = array if array.ndim else array.item()
    return values


def _is_frozen(value: Any) -> bool:
    if type(value) is not np.ndarray or not value.ndim:
        return False
    return not (flags := value.flags).writeable and flags.c_contiguous and value.dtype.kind in "biuf"

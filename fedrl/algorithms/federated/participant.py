"""An agent's end of a transport. It answers the strategy's calls, and those whose names begin with @."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from fedrl.algorithms.federated.agent import Agent
from fedrl.algorithms.federated.agents import OBSERVE
from fedrl.algorithms.federated.aggregation import Array
from fedrl.algorithms.federated.server import Server
from fedrl.algorithms.federated.strategy import frozen
from fedrl.core.evaluator import Episodes, stochastic_evaluator
from fedrl.core.sections import Evaluation
from fedrl.core.trainer import Metrics, State
from fedrl.errors import DivergedError, InputError, NotFiniteError, RunError, failed_call
from fedrl.transport.local import Host
from fedrl.transport.messages import Arrays, Call, LostError, Reply

SURVEY_STEP = 2**31  # gives the rollouts of the first scaling random numbers of their own
STREAMS = ("choose", "progress", "report")


class Participant:
    def __init__(self, agent: Agent, server: Server) -> None:
        self.name, self.agent, self.strategy = agent.name, agent, server.strategy
        self._alone = replace(server, names=[agent.name], weights=np.ones(1))
        self._refits = 0
        self._surveyed: Array | None = None

    @np.errstate(over="ignore", invalid="ignore")  # the server drops and names what is not finite
    def answer(self, call: Call) -> Reply:
        arrays = call.arrays
        match call.method:
            case "@save":
                return Reply(self.save(call.round + 1))
            case "@restore":
                if self.agent.kept is None or not self.agent.task.settings.timeout:
                    self.restore(call.round + 1, arrays)
                return Reply({})
            case "@train_alone":
                state, rows = self._alone.run_rounds(Host({0: self}), arrays["state"], call.round + 1)
                return Reply({"state": state, "rows": rows})
            case "@conclude":
                return self.conclude(call)
        self.agent.env_steps = 0
        try:
            return Reply(self._work(call), self.agent.env_steps)
        except NotFiniteError:
            return Reply({})
        except LostError:
            raise
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, RunError) else failed_call(f"`{call.method}`", error)
            raise RunError(f"{self.name}, in round {call.round + 1}: {cause}") from error

    def save(self, rounds: int) -> Arrays:
        """The memory after so many rounds, for the caller to keep."""
        return deepcopy({**self._memory(), "@refits": self._refits})

    def restore(self, rounds: int, saved: Arrays) -> None:
        self.agent.kept = _own(saved, copy=True)
        self._refits = self.agent.kept.pop("@refits", 0)

    def conclude(self, call: Call) -> Reply:
        """Train the final policy on alone, if the job asks for that. The memory is as it was afterwards."""
        task, state = self.agent.task, self._alone.start(call.arrays)
        if not (rounds := task.settings.personalize):
            return Reply({})
        saved = Participant.save(self, 0) if self.strategy.stateful else None
        with suppress(NotFiniteError, DivergedError):
            state, _ = self._alone.run_rounds(Host({0: self}), state, rounds)
        if saved is not None:
            Participant.restore(self, 0, saved)

        def score(_: State | None, deterministic: bool, episodes: Episodes) -> Metrics:
            return self.answer(score_call(state.policy, deterministic, episodes, call.round)).arrays

        evaluator = stochastic_evaluator(score, dict, task.policies.on_model)
        evaluation = Evaluation(**{key: call.arrays[key] for key in ("episodes", "final_episodes")})
        evaluator.evaluate(evaluation, 0)
        scores = evaluator.summary(evaluation, 0)
        return Reply({**state.policy, **scores, "rounds": state.round}, state.totals["env_steps"])

    def warm_up(self) -> None:
        self.agent.task.warm_up()

    def close(self) -> None:
        self.agent.task.close()

    def _work(self, call: Call) -> Arrays:
        agent, task, arrays = self.agent, self.agent.task, dict(call.arrays)
        context = {name: arrays.pop(name) for name in call.arrays if name.startswith("@")}
        task.begin(context, observe=OBSERVE in context or call.method == "@survey")
        if call.method == "@score":
            episodes = Episodes(arrays["episodes"], STREAMS[arrays["stream"]])
            return task.score(arrays["parameters"], arrays["deterministic"], episodes)
        if call.method == "@survey":
            if self._surveyed is None or not arrays["again"]:
                batch = task.collect(np.zeros_like(task.policies.first_parameters()), 0, SURVEY_STEP, [])
                self._surveyed, agent.env_steps = (
                    task.observations(),
                    0 if arrays["again"] else len(batch.actions),
                )
            return {"sums": task.input_sums(self._surveyed)}

        method: Any = getattr(self.strategy, call.method, None)
        if not getattr(method, "at_agent", False):
            raise InputError(f"{type(self.strategy).__name__}.{call.method} is no method marked `at_agent`.")
        if self.strategy.stateful:
            memory, refits = self._memory(), context.get("@refits", 0)
            if refits and refits != self._refits:
                agent.kept = self.strategy.rescale_memory(memory)
            self._refits = refits
        reply, self._surveyed = agent.call(method, call.round, frozen(arrays)), None
        if agent.kept:  # as a checkpoint would give it back, so that a recovery changes no bit
            agent.kept = _own(agent.kept, copy=False)
        return reply | {OBSERVE: task.input_sums(task.observations())} if OBSERVE in context else reply

    def _memory(self) -> Arrays:
        if self.agent.kept is None:
            raise LostError
        return self.agent.kept


def _own(memory: Arrays, copy: bool) -> Arrays:
    """Plain numbers, and arrays that can be written to and share nothing with each other."""
    values, seen = frozen(memory), set()
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            anew = copy or id(memory[name]) in seen
            values[name] = np.array(value) if anew else np.require(memory[name], requirements=["C", "W", "O"])
            seen.add(id(memory[name]))
    return values


def score_call(policy: Arrays, deterministic: bool, episodes: Episodes, round_: int) -> Call:
    asked = {
        "deterministic": deterministic,
        "episodes": episodes.number,
        "stream": STREAMS.index(episodes.stream),
    }
    return Call("@score", round_, {**policy_arrays(policy), **asked}, timed=False)


def policy_arrays(snapshot: Arrays) -> Arrays:
    return {name: value for name, value in snapshot.items() if name == "parameters" or name.startswith("@")}

"""DQN as a job. It checks the job without Ray, and then trains through the RLlib algorithm."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from fedrl.dqn.agent import STEPS_A_ROW, Agent
from fedrl.dqn.examiner import Examiner
from fedrl.dqn.warm_up import warm_up
from fedrl.environments import Env, make_env, user_modules
from fedrl.job.dqn import DQNSettings
from fedrl.job.schema import Job
from fedrl.rllib.importing import import_rllib
from fedrl.runs.policy import Policy
from fedrl.runs.trainer import Metrics, State, Trainer, warn_unused
from fedrl.runtime.session import session

if TYPE_CHECKING:
    from fedrl.rllib import FastDQN, FastDQNConfig


class DQNTrainer(Trainer):
    unit = "env_step"
    algorithm: "FastDQN"
    """Exists while the trainer is `running`."""

    def __init__(self, job: Job) -> None:
        assert isinstance(job.algorithm, DQNSettings)
        settings = job.algorithm.resolved()
        self.job = job.model_copy(update={"algorithm": settings})
        self.agent = Agent(settings, make_env(job), job.seed, job.stop.train_return)
        self._examiner = Examiner(self.job, self.agent.model)
        self.reports = self._examiner.reports | {"train_return"}

    @property
    def position(self) -> int:
        return self.agent.steps

    @contextmanager
    def running(self, address: str | None) -> Iterator[None]:
        with ExitStack() as stack:
            if self.job.resources.env_runners:
                stack.enter_context(session(address, user_modules(self.job)))
            else:
                warn_unused(address)
            import_rllib()
            from fedrl.rllib import FastDQN

            warm_up(self.agent)
            self.algorithm = FastDQN(self._config(), agent=self.agent)
            stack.callback(self.algorithm.stop)
            yield

    def finished(self) -> str | None:
        return self.agent.finished

    def advance(self, until: int) -> list[Metrics]:
        agent = self.agent
        self.algorithm.train(until)
        rows = self.algorithm.rows
        if agent.finished or (agent.steps >= agent.settings.steps and agent.steps % STEPS_A_ROW):
            agent.close_row()
            [last] = agent.take_rows()
            if rows and rows[-1]["env_steps"] == agent.steps:  # it lacks only the episode that ended there
                closed = rows.pop()
                last = (
                    closed | last | {"episode_returns": closed["episode_returns"] + last["episode_returns"]}
                )
            rows.append(last)
        return rows

    def evaluate(self) -> Metrics:
        return self._examiner.evaluate(self.job, self.position)

    def summary(self) -> Metrics:
        return {**self.agent.counts(), **self._examiner.summary(self.job, self.position)}

    def policy(self) -> Policy:
        return self._examiner.policy(self.position)

    def close(self) -> None:
        self.agent.stepper.env.close()
        self._examiner.env.close()

    def fingerprint(self) -> int:
        return self._examiner.fingerprint()

    def get_state(self) -> State:
        return {"agent": self.agent.get_state(), "examiner": self._examiner.get_state()}

    def set_state(self, state: State) -> None:
        self.agent.set_state(state["agent"])
        self._examiner.set_state(state["examiner"])

    def _config(self) -> "FastDQNConfig":
        from fedrl.rllib import FastDQNConfig

        job, resources = self.job, self.job.resources
        config = FastDQNConfig().training(**job.algorithm.model_dump(exclude={"name"}))
        return config.update_from_dict(
            {
                "env": partial(_job_env, job),
                "seed": job.seed,
                "num_env_runners": resources.env_runners,
                "num_cpus_per_env_runner": resources.cpus or 1,
            }
        )


def _job_env(job: Job, context: object) -> Env:
    return make_env(job)

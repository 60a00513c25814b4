"""A `dqn` job with env runners. It checks the job without Ray, and then trains through FastDQN."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from fedrl import rllib
from fedrl.algorithms.dqn.trainer import DQNTrainer
from fedrl.core.environments import Env, make_env
from fedrl.core.sections import Setup
from fedrl.core.trainer import Metrics
from fedrl.runtime.session import session
from fedrl.user_code import user_modules


class RemoteDQNTrainer(DQNTrainer):
    @contextmanager
    def running(self, address: str | None) -> Iterator[None]:
        setup, imports = self.setup, partial(getattr, rllib, "FastDQN")
        with super().running(None), session(address, user_modules(setup), imports), ExitStack() as stack:
            config = rllib.FastDQNConfig().training(**self.settings.model_dump(exclude={"name"}))
            config.environment(partial(_job_env, setup)).debugging(seed=setup.seed)
            config["num_env_runners"] = setup.resources.env_runners
            config["num_cpus_per_env_runner"] = setup.resources.cpus or 1
            self._algorithm = rllib.FastDQN(config, agent=self.agent)
            stack.callback(self._algorithm.stop)
            yield

    def advance(self, until: int) -> list[Metrics]:
        self._algorithm.train(until)
        return self._algorithm.rows


def _job_env(setup: Setup, context: object) -> Env:
    return make_env(setup)

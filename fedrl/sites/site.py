"""The agent at a site, whose memory and personal policy stay in the site's own directory."""

from collections.abc import Callable
from typing import Any

from fedrl.algorithms.federated.agent import Agent
from fedrl.algorithms.federated.participant import Participant, score_call
from fedrl.algorithms.federated.server import Server
from fedrl.core.evaluator import Episodes
from fedrl.core.policy import save_policies
from fedrl.core.trainer import Metrics
from fedrl.errors import InputError
from fedrl.storage import archive
from fedrl.storage.directory import RunDirectory
from fedrl.transport.messages import Arrays, Call, Reply

_KEPT = 3  # the server keeps two checkpoints, and may not have finished its third
_TOLD = ("value", "eval_return", "rounds")


class SiteParticipant(Participant):
    def __init__(
        self, agent: Agent, server: Server, directory: RunDirectory, record: Callable[[Metrics], None]
    ) -> None:
        """`record` is given this site's final scores."""
        super().__init__(agent, server)
        self._directory, self._record = directory, record

    def answer(self, call: Call) -> Reply:
        if call.method == "@train_alone":
            raise InputError("A site does not train alone for a server.")
        return super().answer(call)

    def save(self, rounds: int) -> Arrays:
        self._directory.checkpoints.mkdir(exist_ok=True)
        archive.save(
            self._directory.checkpoints / f"memory-{rounds:015}.safetensors", "memory", super().save(rounds)
        )
        for old in sorted(self._files().items())[:-_KEPT]:
            old[1].unlink()
        return {}

    def restore(self, rounds: int, saved: Arrays) -> None:
        """Under a timeout a site may have missed that checkpoint, and takes its last one before."""
        files = self._files()
        if rounds and rounds not in files and not self.agent.task.settings.timeout:
            raise InputError(
                f"The federation goes on from round {rounds}, and {self._directory.path} lacks this "
                "agent's memory of that round. Join with the --out that this site began with."
            )
        last = max((own for own in files if own <= rounds), default=None)
        super().restore(rounds, {} if last is None else archive.load(files[last], "memory"))
        for later in (own for own in files if own > rounds):
            files[later].unlink()

    def conclude(self, call: Call) -> Reply:
        if self.strategy.stateful and self.agent.kept is None:  # the last checkpoint was of this round
            self.restore(call.round + 1, {})
        policies, final = self.agent.task.policies, call.arrays
        key, masked = "value" if policies.on_model else "eval_return", final.get("masked")
        way, episodes = (
            final["deterministic"] and not policies.on_model,
            Episodes(final["final_episodes"], "report"),
        )
        scores = {key: self.answer(score_call(final, way, episodes, call.round)).arrays[key]}
        personal, env_steps = super().conclude(call)
        own = {self.name: policies.saved(personal, masked)} if personal else {}
        save_policies(self._directory.policy_file, policies.saved(final, masked), own)
        row = {"name": self.name, **scores, **({f"personal_{key}": personal[key]} if personal else {})}
        self._record({**scores, "deterministic": final["deterministic"], "agents": [row]})
        return Reply({name: personal[name] for name in _TOLD if name in personal}, env_steps)

    def _files(self) -> dict[int, Any]:
        return {int(file.stem[7:]): file for file in self._directory.checkpoints.glob("memory-*.safetensors")}

"""The one adapter from the Trainer seam to Tune. A trial trains all the seeds of one configuration."""

import json
import math
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from ray import tune
from threadpoolctl import threadpool_limits

from fedrl.core.environments import register
from fedrl.core.policy import save_policies
from fedrl.core.trainer import Metrics
from fedrl.errors import Interrupted
from fedrl.masking import masked_messages
from fedrl.runs.clock import CheckpointClock
from fedrl.runs.loop import CHUNK_SECONDS, Loop
from fedrl.runs.seeds import seed_jobs
from fedrl.search.objective import OBJECTIVE, Curve, Objective
from fedrl.search.space import Point, Space
from fedrl.stopping import check_stop, stoppable
from fedrl.storage import archive
from fedrl.storage.directory import POLICY_FILE

_REPORT_SECONDS = 2.0  # the longest that Tune waits to stop a trial
_LOOK_SECONDS = 1.0  # between looks for the stop file, which may be on S3
_STATE_FILE = "trial.safetensors"


@dataclass(frozen=True)
class TrialContext:
    space: Space
    objective: Objective
    env_spec: Any
    checkpoints: dict[str, tune.Checkpoint]
    """By `key_of` their point, for the trials that an earlier attempt left unfinished."""
    asked_to_stop: Callable[[], bool] = bool


def key_of(point: Point) -> str:
    return json.dumps(point, sort_keys=True)


class Trial(tune.Trainable):
    """A failure is a result, so that its actor can be used again."""

    _loops: list[Loop]
    _curves: list[Curve]
    _earlier: tune.Checkpoint | None

    def setup(self, config: Point, context: TrialContext | None = None) -> None:
        assert context is not None
        self._context, self._held = context, ExitStack()
        self._look_at, self._interrupted = 0.0, False
        register(context.env_spec)
        threadpool_limits(1)
        self._begin(config)

    def reset_config(self, new_config: Point) -> bool:
        self.cleanup()
        self._begin(new_config)
        return True

    def cleanup(self) -> None:
        self._held.close()

    def step(self) -> dict[str, Any]:
        if self._interrupted:
            sleep(CHUNK_SECONDS)
            return self._idle(save=False)
        restoring = self._earlier
        try:
            with stoppable(self._asked_to_stop):
                if restoring is not None:
                    with restoring.as_directory() as folder:
                        self.load_checkpoint(folder)
                    restoring = None
                report = self._advance()
        except KeyboardInterrupt as error:
            self._interrupted = True
            whole = isinstance(error, Interrupted) and all(loop.trainer.whole for loop in self._loops)
            if restoring or not whole:
                self._loops = []  # and so they are never saved
            return self._idle(save=bool(self._loops))
        except Exception as error:
            ours = type(error).__module__.startswith("fedrl")
            report = {"error": str(error) if ours else f"{type(error).__name__}: {error}", "ended": True}
        figures = {
            key: math.nan if report.get(key) is None else report[key] for key in (OBJECTIVE, "standing")
        }
        control = {"done": report["ended"], "should_checkpoint": report.pop("should_checkpoint", False)}
        return {"stage": self._stage, "report": json.dumps(masked_messages(report)), **figures, **control}

    def _idle(self, save: bool) -> dict[str, Any]:
        figures = dict.fromkeys((OBJECTIVE, "standing"), math.nan)
        return {"stage": self._stage, "report": None, "done": False, "should_checkpoint": save, **figures}

    def _asked_to_stop(self) -> bool:
        if monotonic() >= self._look_at:
            self._look_at = monotonic() + _LOOK_SECONDS
            with suppress(OSError):
                return self._context.asked_to_stop()
        return False

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """It holds no hyperparameter, so those that PBT has changed stay changed."""
        if not self._loops:
            return
        with self._clock.saving():
            loops, trainer = [loop.get_state() for loop in self._loops], self._loops[0].trainer
            state = {"stage": self._stage, "curves": self._curves, "loops": loops}
            archive.save(Path(checkpoint_dir, _STATE_FILE), "checkpoint", state)
            save_policies(Path(checkpoint_dir, POLICY_FILE), trainer.policy(), trainer.agent_policies())

    def load_checkpoint(self, checkpoint_dir: Any) -> None:
        self._earlier = None
        state = archive.load(Path(checkpoint_dir, _STATE_FILE), "checkpoint")
        for loop, stored in zip(self._started(), state["loops"], strict=True):
            loop.set_state(stored)
        self._stage, self._curves = state["stage"], state["curves"]

    def _begin(self, point: Point) -> None:
        self._point, self._stage = point, 0
        self._clock = CheckpointClock(self._context.space.job.checkpoint.seconds)
        self._loops = []
        self._curves = [[] for _ in range(self._context.space.seeds)]
        self._earlier = self._context.checkpoints.get(key_of(point))

    def _started(self) -> list[Loop]:
        if not self._loops:
            space = self._context.space
            job = space.job_at(self._point).in_one_process().model_copy(update={"seeds": space.seeds})
            loops = [self._held.enter_context(closing(Loop(one))) for one in seed_jobs(job)]
            for loop in loops:
                self._held.enter_context(loop.trainer.running(None))
            self._loops = loops
        return self._loops

    def _advance(self) -> Metrics:
        """One stage. With no scheduler to hear of each, short ones are reported together."""
        space, objective, loops = self._context.space, self._context.objective, self._started()
        began = monotonic()
        while True:
            self._train_stage(began + _REPORT_SECONDS)
            done = all(map(self._ended, loops, self._curves))
            if done or space.tune.scheduler or monotonic() - began > CHUNK_SECONDS:
                break
        finals = [self._final(loop) if done else None for loop in loops]
        report = objective.aggregate(self._curves, finals)
        report["train_seconds"] = sum(loop.train_seconds for loop in loops)
        report["updates"] = sum(loop.latest.get("updates", 0) for loop in loops)
        if done:
            self._stage = space.tune.stages
            report["curve"] = _thinned(self._curves[0])
        due = self._clock.due()
        return {**report, "ended": done, "should_checkpoint": space.tune.scheduler == "pbt" if done else due}

    def _train_stage(self, deadline: float) -> None:
        """Bring every seed to the end of the next stage, or as far as it gets by the deadline."""
        stage, stages = self._stage + 1, self._context.space.tune.stages
        for loop, curve in zip(self._loops, self._curves, strict=True):
            limit = math.ceil(loop.budget * stage / stages) if loop.budget else None
            while not self._ended(loop, curve) and not loop.reached(limit):
                check_stop()
                if monotonic() > deadline:
                    return
                curve += self._context.objective.curve(loop.advance(limit))
        self._stage = stage

    def _ended(self, loop: Loop, curve: Curve) -> bool:
        return bool(loop.stopped_by()) or self._context.objective.steps_to_threshold(curve) is not None

    def _final(self, loop: Loop) -> Metrics:
        objective = self._context.objective
        return loop.summary() if objective.kind == "final" else {"budget_left": loop.budget_left()}


def _thinned(curve: Curve) -> Curve:
    return curve[:: math.ceil(len(curve) / 50) or 1]

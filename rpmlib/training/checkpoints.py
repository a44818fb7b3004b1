"""Save and restore the loop's state, and decide when to save and when to pause."""

import json
import time
from dataclasses import asdict
from typing import Any

from torch import Tensor

from rpmlib import workspace
from rpmlib.training.distributed import say
from rpmlib.training.evaluation import prediction_table
from rpmlib.training.hardware import environment
from rpmlib.training.memory import is_out_of_memory
from rpmlib.training.report import Report
from rpmlib.training.runs import CHECKPOINT, read_tensors
from rpmlib.training.signals import Stop
from rpmlib.training.state import DivergedError, Progress, State
from rpmlib.training.trainer import with_prefix, without_prefix
from rpmlib.training.writer import write_tensors

SAVE_SECONDS = 30
LEAST_SAVES = 4
_GO_ON, _SAVE, _PAUSE = range(3)


class _Pause(Exception):
    """Leaves the loop, from wherever it has just been saved."""


class Checkpoints:
    """Entering restores the state, if there is a checkpoint. Leaving notes why the loop ended."""

    def __init__(self, state: State, stop: Stop) -> None:
        self.state, self.spec, self.world, self.stop = state, state.spec, state.world, stop
        self.path, self.report = self.spec.folder / CHECKPOINT, Report(state)

    def __enter__(self) -> "Checkpoints":
        state, folder = self.state, workspace.shown(self.spec.folder)
        if self.path.exists():
            self._restore()
            say(f"Continuing from step {state.progress.step:,} in {folder}")
        else:
            say(f"Training in {folder}")
            if self.spec.init:
                say(str(self.spec.init))
        here = environment(self.spec.device, state.trainer.bf16)
        here["micro_batch"] = state.trainer.micro_batch
        if here not in state.progress.environments:
            state.progress.environments.append(here)
        self._started = self._saved_at = time.monotonic()
        self._saved_step, self._earlier_seconds = state.progress.step, state.progress.seconds
        return self

    def __exit__(self, _: Any, error: BaseException | None, __: Any) -> bool:
        if isinstance(error, DivergedError) and self.world.rank == 0:
            self.report.write_divergence(str(error))
        if is_out_of_memory(error):
            advice = f"choose a micro_batch below {self.state.trainer.micro_batch}"
            raise ValueError(f"out of memory: {advice}, or smaller options") from None
        return isinstance(error, _Pause)

    def save_if_due(self) -> None:
        """Call it after each unit of work. If the run must pause, it saves and does not return."""
        progress, minutes, now = self.state.progress, self.spec.controls.minutes, time.monotonic()
        if not self.state.training_has_ended():
            progress.seconds = self._earlier_seconds + now - self._started
        out_of_time = minutes is not None and now - self._started >= 60 * minutes
        many_steps = progress.step - self._saved_step >= self.spec.steps / LEAST_SAVES
        choice = _SAVE if many_steps or now - self._saved_at >= SAVE_SECONDS else _GO_ON
        choice = self.world.broadcast(_PAUSE if out_of_time or self.stop.is_set() else choice)
        if choice != _GO_ON:
            self._save()
            self._saved_at, self._saved_step = time.monotonic(), progress.step
        if choice == _PAUSE:
            raise _Pause

    def finish(self, test_scores: Tensor) -> None:
        if self.world.rank == 0:
            self.report.write(prediction_table(self.spec.test, test_scores.cpu().numpy()))
            self.path.unlink(missing_ok=True)

    def _save(self) -> None:
        state = self.state
        state.check_finite(weights=True)
        sums = self.world.sum(state.metric_sums)
        if self.world.rank == 0:
            tensors = state.trainer.state_dict() | with_prefix("best", state.best_weights)
            tensors |= {"sums": sums, "scores": state.scores}
            write_tensors(self.path, tensors, {"progress": json.dumps(asdict(state.progress))})
            self.report.write()

    def _restore(self) -> None:
        state, (tensors, notes) = self.state, read_tensors(self.path)
        progress = json.loads(notes["progress"])
        if "best_merit" in progress:  # its name before 0.5.0
            progress["best_score"] = progress.pop("best_merit")
        state.progress = Progress(**progress)
        state.trainer.load_state_dict(tensors)
        state.best_weights = {k: v.clone() for k, v in without_prefix("best", tensors).items()}
        state.scores = tensors["scores"].to(self.spec.device, copy=True)
        if self.world.rank == 0:
            state.metric_sums += tensors["sums"].to(self.spec.device)

"""What the loop keeps track of: its step, its log, and the best weights so far."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from rpmlib.data.records import short_hash
from rpmlib.training.distributed import World
from rpmlib.training.evaluation import evaluating
from rpmlib.training.runs import CHECKPOINT
from rpmlib.training.spec import RunSpec
from rpmlib.training.trainer import Trainer

LOG_ROWS = 100


class DivergedError(FloatingPointError, ValueError):
    """Training produced an infinity or a NaN."""


@dataclass
class Progress:
    """The part of the state that is not tensors."""

    step: int = 0
    validated: int = 0  # the step of the latest validation
    best_step: int = 0
    best_score: list[float] = field(default_factory=list)  # what is monitored, then the tie-break
    stale: int = 0  # validations since the best
    seconds: float = 0
    log: list[dict[str, float]] = field(default_factory=list)
    environments: list[dict[str, Any]] = field(default_factory=list)


class State:
    def __init__(self, spec: RunSpec, trainer: Trainer, world: World) -> None:
        self.spec, self.settings, self.trainer, self.world = spec, spec.settings, trainer, world
        self.progress = Progress()
        self.best_weights: dict[str, Tensor] = {}
        self.metric_names = trainer.objective.metric_names
        self.metric_sums = torch.zeros(len(self.metric_names), device=spec.device)  # since a row
        self.scores = torch.zeros(0, 8, device=spec.device)  # of a validation or test under way
        steps_an_epoch = math.ceil(len(spec.train) / spec.settings.batch_size)
        self._val_every = spec.settings.val_every or steps_an_epoch
        self._log_every = min(math.ceil(spec.steps / LOG_ROWS), self._val_every)

    @property
    def puzzles_seen(self) -> int:
        return self.progress.step * self.settings.batch_size

    @property
    def epoch(self) -> float:
        return self.puzzles_seen / len(self.spec.train)

    def training_has_ended(self) -> bool:
        out_of_patience = self.progress.stale >= (self.settings.patience or math.inf)
        return self.progress.validated >= self.spec.steps or out_of_patience

    def validation_is_due(self) -> bool:
        step = self.progress.step
        on_schedule = step % self._val_every == 0 or step == self.spec.steps
        return on_schedule and step > self.progress.validated

    def seed(self, more: str = "") -> None:
        """Seed dropout and its like by the step, so that a checkpoint needs no random state."""
        key = f"{self.settings.seed} {self.progress.step} {self.world.rank}{more}"
        torch.manual_seed(short_hash(key.encode()))

    def record_step(self, lr: float) -> None:
        """Count the step, and now and then add a row to the log. Only then does the host wait."""
        progress = self.progress
        progress.step += 1
        if progress.step % self._log_every and not self.validation_is_due():
            return
        self.check_finite()
        steps = progress.step - (progress.log[-1]["step"] if progress.log else 0)
        means = self.world.sum(self.metric_sums) / (self.world.size * steps)
        self.metric_sums.zero_()
        row = dict(zip(self.metric_names, means.tolist(), strict=True))
        row["accuracy"] *= 100
        if self.settings.supervision == "answers":
            row["rule_loss"] = math.nan
        row |= {"step": progress.step, "epoch": self.epoch, "lr": lr}
        progress.log.append(row | {"puzzles_seen": self.puzzles_seen, "seconds": progress.seconds})

    def record_validation(self, scores: Tensor) -> float:
        """Log it, keep the weights if they are the best so far, and return the accuracy."""
        progress, model = self.progress, self.trainer.model
        targets = torch.from_numpy(self.spec.val.column("target")).to(scores.device, torch.long)
        with evaluating(model):
            loss = float(self.trainer.objective.answer_loss(scores, targets))
        accuracy = 100 * int((scores.argmax(1) == targets).sum()) / len(targets)
        progress.log[-1] |= {"val_loss": loss, "val_accuracy": accuracy}
        progress.validated, self.scores = progress.step, scores[:0]
        progress.stale += 1
        score = [accuracy, -loss] if self.settings.monitor == "accuracy" else [-loss, accuracy]
        if score > progress.best_score:
            progress.best_score, progress.best_step, progress.stale = score, progress.step, 0
            self.best_weights = {k: v.to("cpu", copy=True) for k, v in model.state_dict().items()}
        return accuracy

    def check_finite(self, weights: bool = False) -> None:
        checks = {"loss": [self.world.sum(self.metric_sums)], "scores": [self.scores]}
        if weights:
            checks["weights"] = list(self.trainer.model.parameters())
        for name, tensors in checks.items():
            if not all(tensor.isfinite().all() for tensor in tensors):
                step, folder = self.progress.step, self.spec.folder
                message = f"non-finite {name} by step {step}; try an lr below {self.settings.lr:g}."
                if (folder / CHECKPOINT).exists():
                    message += f" The last good checkpoint stays in {folder}"
                raise DivergedError(message)

"""The one training loop.

Training, validation and the final test all advance in small units of work, and the state between
any two units can be saved. So a run can stop anywhere, and continue to the very same weights.
"""

import json
import math
import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from rpmlib.data.batches import Panels, as_input
from rpmlib.data.collection import Puzzles
from rpmlib.data.records import short_hash
from rpmlib.models.registry import ModelCode
from rpmlib.progress import Forecast, progress_bar
from rpmlib.training import runs
from rpmlib.training.building import instantiate
from rpmlib.training.dataset import training_batches
from rpmlib.training.evaluation import checked_scores, evaluating, prediction_table
from rpmlib.training.hardware import environment
from rpmlib.training.memory import explaining_out_of_memory, fitting_puzzles, free_bytes
from rpmlib.training.probe import probe_scores
from rpmlib.training.settings import Settings
from rpmlib.training.step import Stepper, learning_rate, part
from rpmlib.training.team import Team
from rpmlib.training.writer import write_bytes, write_json, write_tensors

SAVE_SECONDS = 30
LEAST_SAVES = 4
LOG_ROWS = 100
LOG_COLUMNS = (
    "step",
    "epoch",
    "puzzles_seen",
    "seconds",
    "lr",
    "loss",
    "rule_loss",
    "accuracy",
    "val_loss",
    "val_accuracy",
)
_GO, _SAVE, _PAUSE = range(3)


class DivergedError(FloatingPointError, ValueError):
    """Training produced an infinity or a NaN."""


@dataclass
class Progress:
    """The part of a checkpoint that is not tensors."""

    step: int = 0
    validated: int = 0  # the step of the latest validation
    best_step: int = 0
    best_merit: list[float] = field(default_factory=list)
    stale: int = 0  # validations since the best
    seconds: float = 0
    log: list[dict[str, float]] = field(default_factory=list)
    environments: list[dict[str, Any]] = field(default_factory=list)


def total_steps(settings: Settings, train_puzzles: int) -> int:
    """Return the length of a run: `steps` or `epochs`, whichever ends first."""
    by_epochs = settings.epochs and math.ceil(settings.epochs * train_puzzles / settings.batch_size)
    return min(int(limit) for limit in (settings.steps, by_epochs) if limit)


class Loop:
    def __init__(
        self,
        settings: Settings,
        code: ModelCode,
        puzzles: Puzzles,
        test: Puzzles,
        folder: Path,
        device: torch.device,
        team: Team,
    ) -> None:
        self.settings, self.test, self.folder = settings, test, folder
        self.code, self.device, self.team = code, device, team
        torch.manual_seed(settings.seed)
        model: Any = instantiate(code, settings.options)
        self.model = model

        train = puzzles.select(split="train")
        self.batches = training_batches(settings, train, self.model.image_size, device)
        self.val = self._panels(puzzles.select(split="val").spread(settings.val_puzzles))
        self.micro_batch = settings.micro_batch or self._fitting_micro_batch()
        self.stepper = Stepper(model, replace(settings, micro_batch=self.micro_batch), device)
        self.train_count, self.steps = len(train), total_steps(settings, len(train))
        self.val_every = settings.val_every or math.ceil(len(train) / settings.batch_size)

        self.progress, self._probed_step = Progress(), 0
        self.best: dict[str, Tensor] = {}
        self.figure_names = self.stepper.objective.figure_names
        self.sums = torch.zeros(len(self.figure_names), device=device)  # since the last log row
        self.scores = torch.zeros(0, 8, device=device)  # of a validation or test under way
        if (folder / runs.CHECKPOINT).exists():
            self._restore()
        here = environment(device, self.stepper.bf16) | {"micro_batch": self.micro_batch}
        if here not in self.progress.environments:
            self.progress.environments.append(here)

    def run(self, minutes: float | None, stop: threading.Event) -> None:
        """Work until the run has finished, `minutes` have passed, or `stop` is set."""
        try:
            with explaining_out_of_memory(
                f"choose a micro_batch below {self.micro_batch}, or smaller options"
            ):
                self._run(minutes, stop)
        except DivergedError as error:
            if self.team.rank == 0:
                saved = self.folder / runs.METRICS
                metrics = runs.read_json(saved) if saved.exists() else self._metrics()
                write_json(saved, metrics | {"diverged": str(error)})
            raise

    def _run(self, minutes: float | None, stop: threading.Event) -> None:
        started = saved_at = time.monotonic()
        saved_step = self.progress.step
        work = self._work()
        for _ in work:
            now, choice = time.monotonic(), _GO
            if stop.is_set() or (minutes is not None and now - started >= 60 * minutes):
                choice = _PAUSE
            elif (
                now - saved_at >= SAVE_SECONDS
                or self.progress.step - saved_step >= self.steps / LEAST_SAVES
            ):
                choice = _SAVE
            if (choice := self.team.decide(choice)) != _GO:
                self._save()
                saved_at, saved_step = time.monotonic(), self.progress.step
            if choice == _PAUSE:
                work.close()
                return

    def _work(self) -> Generator[None, None, None]:
        """Do the whole run, yielding wherever it may be saved."""
        progress, patience = self.progress, self.settings.patience or math.inf
        with self._bar("training", self.steps, "steps", progress.step) as bar:
            clock, forecast = time.monotonic() - progress.seconds, Forecast(bar)
            while progress.validated < self.steps and progress.stale < patience:
                if self._validation_is_due():
                    for _ in self._score(self.val):
                        progress.seconds = time.monotonic() - clock
                        yield
                    self._judge_validation()
                    bar.set_postfix_str(
                        f"val {progress.log[-1]['val_accuracy']:.1f}%", refresh=False
                    )
                else:
                    self._train_step()
                    bar.update()
                    forecast.update()
                progress.seconds = time.monotonic() - clock
                yield

        self.model.load_state_dict(self.best)
        with self._bar("testing", len(self.test), "puzzles", len(self.scores)) as bar:
            for _ in self._score(self._panels(self.test)):
                bar.update(len(self.scores) - bar.n)
                yield
        self._check_finite()
        if self.team.rank == 0:
            self._write_results(prediction_table(self.test, self.scores.cpu().numpy()))
            (self.folder / runs.CHECKPOINT).unlink(missing_ok=True)

    def _validation_is_due(self) -> bool:
        step = self.progress.step
        return step > self.progress.validated and (step % self.val_every == 0 or step == self.steps)

    def _train_step(self) -> None:
        progress, settings, team = self.progress, self.settings, self.team
        self._seed()
        lr = learning_rate(settings, progress.step, self.steps, self._seen / self.train_count)
        self.sums += self.stepper(self.batches.get(progress.step, team.rank, team.size), lr)
        progress.step += 1
        log_every = min(math.ceil(self.steps / LOG_ROWS), self.val_every)
        if progress.step % log_every == 0 or self._validation_is_due():  # the host waits only here
            count = team.size * (progress.step - (progress.log[-1]["step"] if progress.log else 0))
            self._check_finite()
            row = dict(zip(self.figure_names, (team.sum(self.sums) / count).tolist(), strict=True))
            self.sums.zero_()
            row["accuracy"] *= 100
            if settings.supervision == "answers":
                row["rule_loss"] = math.nan
            row |= {"step": progress.step, "epoch": self._seen / self.train_count, "lr": lr}
            progress.log.append(row | {"puzzles_seen": self._seen, "seconds": progress.seconds})

    def _seed(self, more: str = "") -> None:
        """Seed dropout and its like by the step, so that a checkpoint needs no random state."""
        key = f"{self.settings.seed} {self.progress.step} {self.team.rank}{more}"
        torch.manual_seed(short_hash(key.encode()))

    def _score(self, panels: Panels) -> Iterator[None]:
        """Extend `self.scores` to all of these puzzles, a batch at a time, in fp32."""
        team, count = self.team, len(panels.puzzles)
        team.copy_from_leader(self.model.buffers())  # each has its own batch-norm statistics
        batch_size = self.micro_batch * team.size
        while (done := len(self.scores)) < count:
            rows = torch.arange(done, min(done + batch_size, count), device=self.device)
            scores = self.scores.new_zeros(len(rows), 8)
            self._seed(f" scoring {done}")  # for a model that draws at random even here
            if len(mine := rows[team.rank :: team.size]):
                with evaluating(self.model):
                    scores[mine - done] = checked_scores(self.model, as_input(panels[mine]))
            self.scores = torch.cat([self.scores, team.sum(scores)])
            yield

    def _judge_validation(self) -> None:
        self._check_finite()
        progress = self.progress
        targets = torch.from_numpy(self.val.puzzles.column("target")).to(self.device, torch.long)
        with evaluating(self.model):
            loss = float(self.stepper.objective.answer_loss(self.scores, targets))
        accuracy = 100 * int((self.scores.argmax(1) == targets).sum()) / len(targets)
        progress.log[-1] |= {"val_loss": loss, "val_accuracy": accuracy}
        progress.validated, self.scores = progress.step, self.scores[:0]
        progress.stale += 1
        merit = [accuracy, -loss] if self.settings.monitor == "accuracy" else [-loss, accuracy]
        if merit > progress.best_merit:
            progress.best_merit, progress.best_step, progress.stale = merit, progress.step, 0
            self.best = {
                key: value.to("cpu", copy=True) for key, value in self.model.state_dict().items()
            }

    def _check_finite(self, weights: bool = False) -> None:
        checks = {"loss": [self.team.sum(self.sums)], "scores": [self.scores]}
        if weights:
            checks["weights"] = list(self.model.parameters())
        for name, tensors in checks.items():
            if not all(tensor.isfinite().all() for tensor in tensors):
                kept = (self.folder / runs.CHECKPOINT).exists()
                raise DivergedError(
                    f"non-finite {name} by step {self.progress.step}; "
                    f"try an lr below {self.settings.lr:g}."
                    + f" The last good checkpoint stays in {self.folder}"
                    * kept
                )

    def _save(self) -> None:
        self._check_finite(weights=True)
        sums = self.team.sum(self.sums)
        if self.team.rank == 0:
            tensors = self.stepper.state() | {
                f"best.{key}": value for key, value in self.best.items()
            }
            tensors |= {"sums": sums, "scores": self.scores}
            write_tensors(
                self.folder / runs.CHECKPOINT,
                tensors,
                {"progress": json.dumps(asdict(self.progress))},
            )
            self._write_results()

    def _restore(self) -> None:
        tensors, notes = runs.read_tensors(self.folder / runs.CHECKPOINT)
        self.stepper.restore(tensors)
        self.progress = Progress(**json.loads(notes["progress"]))
        self.best = {key: value.clone() for key, value in part(tensors, "best").items()}
        self.scores = tensors["scores"].to(self.device, copy=True)
        if self.team.rank == 0:
            self.sums += tensors["sums"].to(self.device)

    def _write_results(self, predictions: pd.DataFrame | None = None) -> None:
        """Write what people read. metrics.json goes last: it marks a run as finished."""
        progress = self.progress
        log = pd.DataFrame(
            progress.log, columns=[*dict.fromkeys([*LOG_COLUMNS, *self.figure_names])]
        )
        write_bytes(self.folder / runs.LOG, log.to_csv(index=False, float_format="%.6g").encode())
        if self.best:
            write_tensors(self.folder / runs.WEIGHTS, self.best)
            self._write_probe()
        metrics = self._metrics() | {"finished": predictions is not None}
        if predictions is not None:
            write_bytes(self.folder / runs.PREDICTIONS, predictions.to_csv(index=False).encode())
            by_layout = 100 * predictions.groupby("layout", sort=False)["correct"].mean()
            metrics["test"] = {
                "count": len(predictions),
                "average": 100 * predictions["correct"].mean(),
                "layouts": by_layout.to_dict(),
            }
        write_json(self.folder / runs.METRICS, metrics)

    def _write_probe(self) -> None:
        """Score the probe as `load_model` will: with a new model, on the CPU."""
        if self._probed_step != self.progress.best_step:
            model = self._spare_model()
            model.load_state_dict(self.best)
            write_json(self.folder / runs.PROBE, {"scores": probe_scores(model)})
            self._probed_step = self.progress.best_step

    def _fitting_micro_batch(self) -> int:
        with torch.random.fork_rng([]):
            fitting = fitting_puzzles(self._spare_model(), free_bytes(self.device))
        return self.team.decide(min(fitting, self.settings.batch_size // self.team.size))

    def _spare_model(self) -> nn.Module:
        with torch.random.fork_rng([]):
            return instantiate(self.code, self.settings.options)

    def _metrics(self) -> dict[str, Any]:
        progress = self.progress
        named = ("model", "dataset", "preset", "supervision", "seed")
        return {name: getattr(self.settings, name) for name in named} | {
            "finished": False,
            "train_puzzles": self._seen
            if self.settings.fresh
            else min(self.train_count, self._seen),
            "puzzles_seen": self._seen,
            "train_seconds": round(progress.seconds, 1),
            "steps": progress.step,
            "planned_steps": self.steps,
            "best_step": progress.best_step,
            "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
            "environments": progress.environments,
        }

    @property
    def _seen(self) -> int:
        return self.progress.step * self.settings.batch_size

    def _panels(self, puzzles: Puzzles) -> Panels:
        return Panels(puzzles, self.model.image_size, self.device)

    def _bar(self, label: str, total: int, unit: str, done: int) -> Any:
        return progress_bar(label, total, unit, initial=done, delay=0, disable=self.team.rank > 0)

"""Write the files of a run that people read: its log, weights, predictions and metrics."""

import math
from typing import Any

import pandas as pd

from rpmlib.training import runs
from rpmlib.training.probe import probe_scores
from rpmlib.training.state import State
from rpmlib.training.writer import write_bytes, write_json, write_tensors

_PLACE_COLUMNS = ("step", "epoch", "puzzles_seen", "seconds")
_LOG_COLUMNS = (*_PLACE_COLUMNS, "lr", "loss", "rule_loss", "accuracy", "val_loss", "val_accuracy")


class Report:
    def __init__(self, state: State) -> None:
        self.state, self.spec, self.folder = state, state.spec, state.spec.folder
        self._probed_step = 0
        self._charted: set[tuple[float, str]] = set()

    def write(self, predictions: pd.DataFrame | None = None) -> None:
        """metrics.json goes last: with the test's result, it marks the run as finished."""
        state, metrics = self.state, self._metrics()
        columns = list(dict.fromkeys([*_LOG_COLUMNS, *state.metric_names]))
        log = pd.DataFrame(state.progress.log, columns=columns)
        write_bytes(self.folder / runs.LOG, log.to_csv(index=False, float_format="%.6g").encode())
        if self.spec.controls.tensorboard:
            self._write_tensorboard()
        if state.best_weights:
            write_tensors(self.folder / runs.WEIGHTS, state.best_weights)
            self._write_probe()
        if predictions is not None:
            write_bytes(self.folder / runs.PREDICTIONS, predictions.to_csv(index=False).encode())
            by_layout = 100 * predictions.groupby("layout", sort=False)["correct"].mean()
            average = 100 * predictions["correct"].mean()
            test = {"count": len(predictions), "average": average, "layouts": by_layout.to_dict()}
            metrics |= {"finished": True, "test": test}
        write_json(self.folder / runs.METRICS, metrics)

    def write_divergence(self, cause: str) -> None:
        """Keep the figures of the last good checkpoint, and add why training stopped."""
        path = self.folder / runs.METRICS
        metrics = runs.read_json(path) if path.exists() else self._metrics()
        write_json(path, metrics | {"diverged": cause})

    def _write_probe(self) -> None:
        """Score the probe as `load_model` will: with a new model, on the CPU."""
        if self._probed_step != self.state.progress.best_step:
            model = self.spec.spare_model()
            model.load_state_dict(self.state.best_weights)
            write_json(self.folder / runs.PROBE, {"scores": probe_scores(model)})
            self._probed_step = self.state.progress.best_step

    def _write_tensorboard(self) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A run that continues writes its whole log again, in place of the earlier events.
        purge_step = None if self._charted else 0
        with SummaryWriter(self.folder / "tensorboard", purge_step=purge_step) as writer:
            for row in self.state.progress.log:
                for name in row.keys() - _PLACE_COLUMNS:
                    if (row["step"], name) not in self._charted and not math.isnan(row[name]):
                        writer.add_scalar(name, row[name], row["step"])
                        self._charted.add((row["step"], name))

    def _metrics(self) -> dict[str, Any]:
        state, settings, progress = self.state, self.spec.settings, self.state.progress
        seen = state.puzzles_seen
        named = ("model", "dataset", "preset", "supervision", "seed")
        return {name: getattr(settings, name) for name in named} | {
            "finished": False,
            "train_puzzles": seen if settings.fresh else min(len(self.spec.train), seen),
            "puzzles_seen": seen,
            "train_seconds": round(progress.seconds, 1),
            "steps": progress.step,
            "planned_steps": self.spec.steps,
            "best_step": progress.best_step,
            "parameters": sum(parameter.numel() for parameter in state.trainer.model.parameters()),
            "environments": progress.environments,
        }

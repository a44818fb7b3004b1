"""How many steps of one model take as long as so many of another, on one core."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rpmlib import workspace
from rpmlib.data.batches import Batch
from rpmlib.data.generate import generate
from rpmlib.data.records import short_hash
from rpmlib.models.registry import model_code
from rpmlib.training.building import construct
from rpmlib.training.resolve import resolve
from rpmlib.training.runs import read_json
from rpmlib.training.trainer import Trainer, training_batches
from rpmlib.training.writer import write_json

# The parameters on which a step's time depends.
COST_KEYS = ("model", "preset", "options", "batch_size", "optimizer", "precision", "supervision")
TURNS, STEPS_A_TURN = 6, 4


class StepRunner:
    """A run's model, optimisers and first batches, without its folder: for taking single steps."""

    def __init__(self, plain: bool = False, **parameters: Any) -> None:
        self.settings, self.device = settings, device = resolve(parameters)
        torch.manual_seed(0)
        model: Any = construct(parameters.get("model", settings.model), settings.options)
        self.model = model
        micro_batch = settings.micro_batch or settings.batch_size
        self.trainer = Trainer(self.model, settings, device, micro_batch, plain)
        puzzles = generate("iraven", 100)
        self.batches = training_batches(settings, puzzles, model.image_size, device)
        self.batch = self.batches.get(0)
        if hasattr(model, "before_training"):
            model.before_training(self.batch.panels)

    def gradients(self, batch: Batch) -> Tensor:
        """Run forward and backward, and return the metrics."""
        parts = []
        for loss, metrics in self.trainer.forward(batch):
            loss.backward()
            parts.append(metrics)
        return sum(parts[1:], parts[0])

    def step(self, batch: Batch | None = None, lr: float | None = None) -> Tensor:
        metrics = self.gradients(batch or self.batch)
        self.trainer.step(self.settings.lr / 10 if lr is None else lr)
        return metrics


def cost_of(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {key: parameters[key] for key in COST_KEYS if parameters.get(key)}


def step_seconds(runs: Sequence[Mapping[str, Any]]) -> list[float]:
    """Time a step of each run, with its drawing. They take turns, so that noise hits all alike.

    The first turn warms up, and the first step of each turn refills the processor's caches.
    """
    threads, times = torch.get_num_threads(), np.zeros((TURNS, len(runs), STEPS_A_TURN))
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng([]), torch.enable_grad():
            runners = [StepRunner(False, **cost_of(run) | {"device": "cpu"}) for run in runs]
            for turn, i, step in np.ndindex(times.shape):
                started = time.perf_counter()
                runners[i].step(runners[i].batches.get(step))
                times[turn, i, step] = time.perf_counter() - started
    finally:
        torch.set_num_threads(threads)
    return [float(median) for median in np.median(times[1:, :, 1:], axis=(0, 2))]


def whole_steps(steps: float) -> int:
    """Round to two figures, which is all that a timing is good for."""
    return max(1, round(float(f"{steps:.2g}")))


def matching_steps(parameters: Mapping[str, Any], reference: Mapping[str, Any]) -> int:
    """Return the steps of a run that take as long as the reference's `steps`.

    The answer is kept with the runs: a second timing would differ, and so start another run.
    """
    settings, _ = resolve(cost_of(parameters), here=False)
    ours = {key: getattr(settings, key) for key in COST_KEYS}
    ours |= {
        "model": settings.model.rpartition(":")[2],
        "source": model_code(parameters.get("model", settings.model)).digests,
    }
    key = json.dumps([ours, cost_of(reference), reference["steps"]], sort_keys=True, default=str)
    file = workspace.runs_folder() / "steps" / f"{short_hash(key.encode()):x}.json"
    if not file.exists():
        print(f"Timing {ours['model']} on one core. Keep the machine idle.", flush=True)
        own, theirs = step_seconds([parameters, reference])
        file.parent.mkdir(parents=True, exist_ok=True)
        write_json(file, ours | {"steps": whole_steps(reference["steps"] * theirs / own)})
    return int(read_json(file, "steps")["steps"])

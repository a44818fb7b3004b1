"""Training steps: the plain one, and the one that a run takes."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

import rpmlib
from benchmarks.timing import seconds
from rpmlib.training.building import construct
from rpmlib.training.dataset import training_batches
from rpmlib.training.job import resolve
from rpmlib.training.step import Stepper
from rpmlib.training.sweeps.tables import without_dataset
from rpmlib.training.sweeps.timing import step_seconds, whole_steps


class Rig:
    """A preset's model and optimiser, with a few batches of real puzzles."""

    def __init__(self, plain: bool = False, **parameters: Any) -> None:
        self.settings, self.device = settings, device = resolve(parameters)
        torch.manual_seed(0)
        model: Any = construct(settings.model, settings.options)
        self.stepper = Stepper(model, settings, device, plain)
        self.size, puzzles = model.image_size, rpmlib.generate("iraven", 100)
        self.batches = training_batches(settings, puzzles, self.size, device)
        self.batch = self.batches.get(0)

    def step(self) -> None:
        self.stepper(self.batch, self.settings.lr / 10)


def drawing_seconds(rig: Rig) -> float:
    """Time a batch in the second epoch of a set too large for the processor's caches."""
    settings, steps = rig.settings, count()
    batches = training_batches(settings, rpmlib.generate("iraven", 1000), rig.size, rig.device)
    return seconds(lambda: batches.get(next(steps)), 50, 7000 // settings.batch_size)


def cpu_step() -> Iterator[str]:
    # Plain first: the tuned step changes the allocator for the rest of the process.
    plain = seconds(Rig(plain=True, preset="cpu", device="cpu").step, 20, 3)
    rig = Rig(preset="cpu", device="cpu")
    tuned, drawing = seconds(rig.step, 20, 3), drawing_seconds(rig)
    fp32 = seconds(Rig(preset="cpu", device="cpu", precision="fp32").step, 20, 3)
    yield f"plain {1e3 * plain:.0f} ms for {rig.settings.batch_size} puzzles"
    yield f"tuned {1e3 * tuned:.0f} ms, {plain / tuned:.2f} times plain"
    yield f"tuned but in fp32 {1e3 * fp32:.0f} ms, {plain / fp32:.2f} times plain"
    yield f"drawing a batch {1e3 * drawing:.1f} ms, {drawing / tuned:.1%} of the tuned step"


def equal_time() -> Iterator[str]:
    """Find each benchmark row's steps for five minutes of one core, beside those of its file."""
    rows = rpmlib.Sweep("benchmark", preset="cpu", dataset="iraven").plan.rows
    for row, step in zip(rows, step_seconds([row.parameters for row in rows]), strict=True):
        name, listed = without_dataset(row.label), row.parameters["steps"]
        yield (
            f"{name}: {whole_steps(300 / step)} steps of {1e3 * step:.0f} ms; "
            f"the file's {listed} take {listed * step / 60:.1f} minutes"
        )


def paper_step() -> Iterator[str]:
    square = torch.randn(4096, 4096)
    product = 2 * 4096**3 / seconds(lambda: square @ square, 3)
    yield f"fp32 product of 4096 x 4096 matrices: {product / 1e9:.0f} GFLOP/s"
    small = Rig(preset="paper", device="cpu", precision="fp32", batch_size=2)
    with FlopCounterMode(display=False) as counter:
        small.stepper.gradients(small.batch)
    flops = counter.get_total_flops() / 2
    for precision in ("auto", "fp32"):
        rig = Rig(preset="paper", device="cpu", precision=precision)
        rate = rig.settings.batch_size / seconds(rig.step, 2)
        yield (
            f"precision {precision}: {rate:.1f} puzzles a second of {flops / 1e9:.1f} GFLOP each, "
            f"{rate * flops / 1e9:.0f} GFLOP/s, {rate * flops / product:.0%} of the product"
        )

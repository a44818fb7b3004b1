"""Training steps: the plain one, and the one that a run takes."""

from collections.abc import Iterator
from itertools import count, cycle

import torch
from torch.utils.flop_counter import FlopCounterMode

import rpmlib
from benchmarks.timing import seconds
from rpmlib.experiments.tables import without_dataset
from rpmlib.experiments.timing import StepRunner, step_seconds, whole_steps
from rpmlib.training.trainer import training_batches


def drawing_seconds(runner: StepRunner) -> float:
    """Time a batch in the second epoch of a set too large for the processor's caches."""
    settings, steps = runner.settings, count()
    batches = training_batches(
        settings, rpmlib.generate("iraven", 1000), runner.model.image_size, runner.device
    )
    return seconds(lambda: batches.get(next(steps)), 50, 7000 // settings.batch_size)


def seconds_a_step(runner: StepRunner) -> float:
    """Time steps on ready batches. They differ, since the tuned step depends on their pixels."""
    batches = cycle([runner.batches.get(step) for step in range(6)])
    return seconds(lambda: runner.step(next(batches)), 50, 10)


def cpu_step(model: str = "hcv_arr") -> Iterator[str]:
    # Plain first: the tuned step changes the allocator for the rest of the process.
    plain = seconds_a_step(StepRunner(plain=True, model=model, preset="cpu", device="cpu"))
    runner = StepRunner(model=model, preset="cpu", device="cpu")
    tuned, drawing = seconds_a_step(runner), drawing_seconds(runner)
    fp32 = seconds_a_step(StepRunner(model=model, preset="cpu", device="cpu", precision="fp32"))
    yield f"plain {1e3 * plain:.0f} ms for {runner.settings.batch_size} puzzles"
    yield f"tuned {1e3 * tuned:.0f} ms, {plain / tuned:.2f} times plain"
    yield f"tuned but in fp32 {1e3 * fp32:.0f} ms, {plain / fp32:.2f} times plain"
    yield f"drawing a batch {1e3 * drawing:.1f} ms, {drawing / tuned:.1%} of the tuned step"


def steerable_step() -> Iterator[str]:
    return cpu_step("steerable_arr")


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
    small = StepRunner(preset="paper", device="cpu", precision="fp32", batch_size=2)
    with FlopCounterMode(display=False) as counter:
        small.gradients(small.batch)
    flops = counter.get_total_flops() / 2
    for precision in ("auto", "fp32"):
        runner = StepRunner(preset="paper", device="cpu", precision=precision)
        rate = runner.settings.batch_size / seconds(runner.step, 2)
        yield (
            f"precision {precision}: {rate:.1f} puzzles a second of {flops / 1e9:.1f} GFLOP each, "
            f"{rate * flops / 1e9:.0f} GFLOP/s, {rate * flops / product:.0%} of the product"
        )

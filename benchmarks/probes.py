"""Is a model at chance broken, or slow? Train it on two tasks far easier than a matrix.

python -m benchmarks.probes lstm wren
"""

import argparse
from collections.abc import Callable

import torch
from torch import Tensor

import rpmlib
from rpmlib.data.batches import Batch
from rpmlib.experiments.timing import StepRunner
from rpmlib.training.evaluation import evaluating
from rpmlib.training.optimizers import learning_rate
from rpmlib.training.trainer import training_batches


def blank(batch: Batch) -> Tensor:
    """The answer is the empty candidate. This needs only that score k can follow panel k."""
    panels = batch[0].clone()
    panels[torch.arange(len(panels)), 8 + batch[1]] = 1
    return panels


def copy(batch: Batch) -> Tensor:
    """All eight panels of the context show the answer. This needs one comparison."""
    panels = batch[0].clone()
    panels[:, :8] = panels[torch.arange(len(panels)), 8 + batch[1]].unsqueeze(1)
    return panels


def accuracy(model: str, task: Callable[[Batch], Tensor], steps: int, preset: str = "cpu") -> float:
    """Return the accuracy, in evaluation mode, on 320 puzzles that training did not show."""
    runner = StepRunner(model=model, preset=preset, supervision="answers", batch_size=32, lr=4e-3)
    puzzles = rpmlib.generate("iraven", 5000, layouts="C")
    train, val = (
        training_batches(
            runner.settings, puzzles.select(split=split), runner.model.image_size, runner.device
        )
        for split in ("train", "val")
    )
    for step in range(steps):
        batch = train.get(step)
        runner.step(Batch(task(batch), *batch[1:]), learning_rate(runner.settings, step, steps, 0))
    with evaluating(solver := runner.model):
        right = [solver(task(batch)).argmax(1) == batch[1] for batch in map(val.get, range(10))]
    return 100 * float(torch.cat(right).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="+", help="names, or my_file.py:MyClass")
    for model in parser.parse_args().models:
        easiest, easy = accuracy(model, blank, 120), accuracy(model, copy, 360)
        print(f"{model}: blank {easiest:.0f}%, copy {easy:.0f}%", flush=True)


if __name__ == "__main__":
    main()

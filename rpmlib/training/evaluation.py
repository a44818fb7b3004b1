"""Score puzzles with a model. It is given pixels and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import PositiveInt
from torch import Tensor, nn

from rpmlib.config import convert
from rpmlib.data.batches import as_input
from rpmlib.data.collection import Puzzles, as_puzzles
from rpmlib.data.puzzle import Puzzle
from rpmlib.data.records import NO_TARGET
from rpmlib.models.adapter import ADVICE
from rpmlib.progress import progress_bar
from rpmlib.puzzles.layouts import SHORT_NAMES
from rpmlib.training.memory import explaining_out_of_memory

CHANCE = 12.5
MAX_IMAGE_SIZE = 1024


def evaluate(model: nn.Module, puzzles: Puzzles | Puzzle, batch_size: int = 32) -> pd.DataFrame:
    """Return a row a puzzle: layout, split, number, target, prediction, correct."""
    puzzles = as_puzzles(puzzles)
    if (puzzles.column("target") == NO_TARGET).any():
        raise ValueError(f"{puzzles.name} has no known answer; give a target, or use rpmlib.score")
    return prediction_table(puzzles, score(model, puzzles, batch_size))


def score(model: nn.Module, puzzles: Puzzles | Puzzle, batch_size: int = 32) -> NDArray[np.float32]:
    """Return the model's (N, 8) scores."""
    puzzles = as_puzzles(puzzles)
    scores = np.empty((len(puzzles), 8), np.float32)
    with evaluating(model), explaining_out_of_memory(f"choose a batch_size below {batch_size}"):
        for rows, panels in input_batches(model, puzzles, batch_size):
            scores[rows] = checked_scores(model, panels).cpu().numpy()
    for bad in puzzles[np.flatnonzero(~np.isfinite(scores).all(axis=1))[:1]]:
        raise ValueError(f"{type(model).__name__} gives {bad.name} scores that are not finite")
    return scores


def input_batches(
    model: nn.Module, puzzles: Puzzles, batch_size: int
) -> Iterator[tuple[slice, Tensor]]:
    """Yield the rows of each batch, and its panels as the model takes them."""
    batch_size = convert(batch_size, PositiveInt, "batch_size")
    with progress_bar("scoring", len(puzzles), "puzzles", delay=10) as bar:
        for start in range(0, len(puzzles), batch_size):
            rows = slice(start, start + batch_size)
            yield rows, model_input(model, puzzles[rows])
            bar.update(len(puzzles[rows]))


def attention_maps(model: Any, puzzles: Puzzles) -> NDArray[np.float32]:
    """Return (N, 16, h, w): what a model that offers `attention_map` attends to in each panel."""
    with evaluating(model):
        return model.attention_map(model_input(model, puzzles)).float().cpu().numpy()


def model_input(model: nn.Module, puzzles: Puzzles) -> Tensor:
    """Return (N, 16, S, S) panels, at the model's size and on its device."""
    like = next(model.parameters(), torch.empty(0))
    size = image_size(model)
    return as_input(torch.from_numpy(puzzles.pixels(size)).to(like.device)).to(like.dtype)


def image_size(model: nn.Module) -> int:
    size = getattr(model, "image_size", None)
    if not isinstance(size, int) or not 1 <= size <= MAX_IMAGE_SIZE:
        name = type(model).__name__
        raise ValueError(
            f"{name} has image_size {size!r}; set it to its panels' side, such as 80 and at most "
            f"{MAX_IMAGE_SIZE}. To leave its code alone: {ADVICE.format(name=name, output=None)}"
        )
    return size


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(modes[model])  # the model's own method may do more than set flags
        for module, mode in modes.items():
            module.training = mode


def checked_scores(model: nn.Module, panels: Tensor) -> Tensor:
    scores = model(panels)
    if isinstance(scores, tuple | list | dict):
        name, first = type(model).__name__, next(iter(scores)) if isinstance(scores, dict) else 0
        raise ValueError(
            f"{name}.forward returned a {type(scores).__name__}; expected the (B, 8) scores alone. "
            + ADVICE.format(name=name, output=repr(first))
        )
    check_shape(model, "forward", scores, (len(panels), 8), "one score a candidate")
    return scores.float()


def check_shape(
    model: nn.Module, method: str, value: object, shape: tuple[int, ...], meaning: str
) -> None:
    if not isinstance(value, Tensor) or value.shape != shape:
        found = (
            f"shape {tuple(value.shape)}"
            if isinstance(value, Tensor)
            else f"a {type(value).__name__}"
        )
        raise ValueError(
            f"{type(model).__name__}.{method} returned {found}; "
            f"expected a tensor of shape {shape}: {meaning}"
        )


def prediction_table(puzzles: Puzzles, scores: NDArray[Any]) -> pd.DataFrame:
    table = puzzles.table()
    table["prediction"] = scores.argmax(axis=1)  # a tie goes to the lower index
    table["correct"] = table["prediction"] == table["target"]
    return table


def accuracy_table(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the accuracy of each layout and of all, in percent, with Wilson's 95% interval."""
    groups = {
        short: predictions["correct"][predictions["layout"] == name]
        for name, short in SHORT_NAMES.items()
    }
    rows = {
        k: with_interval(v) for k, v in (groups | {"all": predictions["correct"]}).items() if len(v)
    }
    return pd.DataFrame(list(rows.values()), list(rows), ["count", "accuracy", "low", "high"])


def with_interval(correct: pd.Series) -> dict[str, float]:
    from scipy.stats import binomtest  # it is slow to import, and training never needs it

    low, high = binomtest(int(correct.sum()), len(correct)).proportion_ci(method="wilson")
    return {
        "count": len(correct),
        "accuracy": 100 * correct.mean(),
        "low": 100 * low,
        "high": 100 * high,
    }

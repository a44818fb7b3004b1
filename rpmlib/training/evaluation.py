"""Score puzzles with a model. It is given pixels and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import PositiveInt
from scipy.stats import binomtest
from torch import Tensor, nn

from rpmlib.data.batches import as_input
from rpmlib.data.collection import Puzzles
from rpmlib.progress import progress_bar
from rpmlib.puzzles.layouts import SHORT_NAMES
from rpmlib.training.memory import explaining_out_of_memory
from rpmlib.training.values import convert

CHANCE = 12.5


def evaluate(model: nn.Module, puzzles: Puzzles, batch_size: int = 32) -> pd.DataFrame:
    """Return a row a puzzle: layout, split, number, target, prediction, correct."""
    return prediction_table(puzzles, score(model, puzzles, batch_size))


def score(model: nn.Module, puzzles: Puzzles, batch_size: int = 32) -> NDArray[np.float32]:
    """Return the model's (N, 8) scores."""
    batch_size = convert(batch_size, PositiveInt, "batch_size")
    scores = np.empty((len(puzzles), 8), np.float32)
    with (
        evaluating(model),
        explaining_out_of_memory(f"choose a batch_size below {batch_size}"),
        progress_bar("scoring", len(puzzles), "puzzles", delay=10) as bar,
    ):
        for i in range(0, len(puzzles), batch_size):
            batch = puzzles[i : i + batch_size]
            scores[i : i + batch_size] = (
                checked_scores(model, model_input(model, batch)).cpu().numpy()
            )
            bar.update(len(batch))
    if not np.isfinite(scores).all():
        bad = int(np.argmin(np.isfinite(scores).all(axis=1)))
        raise ValueError(
            f"{type(model).__name__} gives {puzzles[bad].name} scores that are not finite"
        )
    return scores


def attention_maps(model: Any, puzzles: Puzzles) -> NDArray[np.float32]:
    """Return (N, 16, h, w): what a model that offers `attention_map` attends to in each panel."""
    with evaluating(model):
        return model.attention_map(model_input(model, puzzles)).float().cpu().numpy()


def model_input(model: nn.Module, puzzles: Puzzles) -> Tensor:
    """Return (N, 16, S, S) panels, at the model's size and on its device."""
    like = next(model.parameters(), torch.empty(0))
    size: Any = model.image_size
    return as_input(torch.from_numpy(puzzles.pixels(size)).to(like.device)).to(like.dtype)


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
    low, high = binomtest(int(correct.sum()), len(correct)).proportion_ci(method="wilson")
    return {
        "count": len(correct),
        "accuracy": 100 * correct.mean(),
        "low": 100 * low,
        "high": 100 * high,
    }

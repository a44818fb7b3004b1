"""Choose each row's learning rate from short trials, on validation."""

from collections.abc import Iterable
from typing import Annotated, Any

import pandas as pd
from pydantic import Field, PositiveFloat
from pydantic.dataclasses import dataclass

from rpmlib.config import CHECKED
from rpmlib.training.runs import Run


@dataclass(frozen=True, config=CHECKED)
class Search:
    lr: Annotated[list[PositiveFloat], Field(min_length=2)]
    share: Annotated[float, Field(gt=0, le=1)] = 0.2  # of a row's steps

    def trials(self, steps: int) -> list[dict[str, Any]]:
        """Return what each trial changes in a row's parameters.

        The seed is fixed, so that adding seeds to a sweep never changes its choices. Every run
        ends with a test; a single puzzle costs nothing and tells nothing.
        """
        short = {"steps": max(1, round(self.share * steps)), "seed": 0, "test_puzzles": 1}
        return [short | {"lr": lr} for lr in dict.fromkeys(self.lr)]


def best_validation(run: Run) -> "pd.Series[float]":
    """Return the log's row of least validation loss. Near chance, accuracy is mostly noise."""
    return run.log.iloc[run.log["val_loss"].argmin()]


def best_rate(trials: Iterable[Run]) -> float:
    return float(min(trials, key=lambda run: best_validation(run)["val_loss"]).settings["lr"])

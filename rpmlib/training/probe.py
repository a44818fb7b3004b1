"""A few fixed puzzles, whose scores show whether a model still computes what it did."""

from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from rpmlib.data.collection import Puzzles
from rpmlib.data.generate import generate
from rpmlib.training.evaluation import checked_scores, evaluating, model_input


@cache
def probe_puzzles() -> Puzzles:
    return generate("iraven", 1, layouts="3x3,L-R,O-IG")


def probe_scores(model: nn.Module, method: str = "forward") -> list[list[float]]:
    """Return the scores that a model on the CPU gives, by `forward` or another method."""
    with torch.random.fork_rng([]), evaluating(model):
        torch.default_generator.manual_seed(0)  # for a model that draws at random even here
        panels = model_input(model, probe_puzzles())
        if method == "forward":
            return checked_scores(model, panels).tolist()
        return getattr(model, method)(panels)[0].tolist()


def same_scores(ours: ArrayLike, theirs: ArrayLike) -> bool:
    """Allow for rounding, which differs between processors, and for no more."""
    a, b = np.asarray(ours), np.asarray(theirs)
    if a.shape != b.shape:
        return False
    return np.allclose(a, b, rtol=1e-5, atol=1e-3 * a.std(axis=1).mean() + 1e-6, equal_nan=True)

"""A research workbook on Raven's Progressive Matrices."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rpmlib.data.cache import load
    from rpmlib.data.collection import Puzzle, Puzzles
    from rpmlib.data.generate import generate
    from rpmlib.training.audit import Audit
    from rpmlib.training.building import build_model
    from rpmlib.training.dataset import open_dataset
    from rpmlib.training.evaluation import evaluate, score
    from rpmlib.training.job import Job, train
    from rpmlib.training.runs import Run, load_model, reference_run
    from rpmlib.training.sweeps.results import Results, reference_results
    from rpmlib.training.sweeps.sweep import Sweep

__version__ = "0.4.0"
__all__ = [
    "Audit",
    "Job",
    "Puzzle",
    "Puzzles",
    "Results",
    "Run",
    "Sweep",
    "build_model",
    "evaluate",
    "generate",
    "load",
    "load_model",
    "open_dataset",
    "reference_results",
    "reference_run",
    "score",
    "train",
]

# Imported on first use, so that making and reading puzzles never waits for torch.
_HOMES = {
    "data.cache": ("load",),
    "data.collection": ("Puzzle", "Puzzles"),
    "data.generate": ("generate",),
    "training.audit": ("Audit",),
    "training.building": ("build_model",),
    "training.dataset": ("open_dataset",),
    "training.evaluation": ("evaluate", "score"),
    "training.job": ("Job", "train"),
    "training.runs": ("Run", "load_model", "reference_run"),
    "training.sweeps.results": ("Results", "reference_results"),
    "training.sweeps.sweep": ("Sweep",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"rpmlib.{module}"), name)
    raise AttributeError(f"module 'rpmlib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

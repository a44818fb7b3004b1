"""Read a run folder. docs/runs.md describes the format."""

import errno
import json
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from rpmlib import workspace
from rpmlib.models.registry import MODELS
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.training.blind import blindfold
from rpmlib.training.building import construct, located
from rpmlib.training.evaluation import accuracy_table
from rpmlib.training.hardware import choose_device

FORMAT = 1
SETTINGS, METRICS, LOG = "settings.json", "metrics.json", "log.csv"
WEIGHTS, CHECKPOINT, PREDICTIONS = (
    "weights.safetensors",
    "checkpoint.safetensors",
    "predictions.csv",
)
PACKED_PREDICTIONS = f"{PREDICTIONS}.gz"  # in a copy without weights


class Run:
    """A finished or paused run. Opening one reads data only, and executes nothing."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = workspace.locate(folder)
        if not (self.folder / SETTINGS).is_file():
            raise FileNotFoundError(
                errno.ENOENT, f"no run folder (it has no {SETTINGS})", str(self.folder)
            )
        self.record = read_json(self.folder / SETTINGS, "settings", "data")
        self.settings: dict[str, Any] = self.record["settings"]

    def __repr__(self) -> str:
        return f"<Run {workspace.shown(self.folder)}>"

    @property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folder / METRICS, "finished")

    @property
    def finished(self) -> bool:
        return has_finished(self.folder)

    @property
    def state(self) -> Literal["finished", "paused", "diverged"]:
        if self.finished:
            return "finished"
        diverged = (self.folder / METRICS).exists() and "diverged" in self.metrics
        return "diverged" if diverged else "paused"

    @cached_property
    def log(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / LOG)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row a test puzzle, as `evaluate` gives them."""
        if not self.finished:
            raise ValueError(f"{self.folder} has not finished, so it has not been tested")
        packed = self.folder / PACKED_PREDICTIONS
        return pd.read_csv(packed if packed.exists() else self.folder / PREDICTIONS)

    @property
    def accuracy(self) -> pd.DataFrame:
        """Test accuracy by layout, with 95% intervals."""
        return accuracy_table(self.predictions)

    @property
    def is_own(self) -> bool:
        """Whether the model is a user's own class."""
        return self.settings["model"] not in MODELS

    @property
    def title(self) -> str:
        """Name the run by its conditions."""
        s = self.settings
        switches = [name for name in ("fresh", "blind") if s.get(name)]
        how = ", ".join([s["preset"], s["supervision"], *switches, f"seed {s['seed']}"])
        return f"{self.model_title} on {self.dataset_title} ({how})"

    @property
    def model_title(self) -> str:
        name: str = self.settings["model"]
        return name.rpartition(":")[2] if self.is_own else MODELS[name].title

    @property
    def dataset_title(self) -> str:
        name: str = self.settings["dataset"]
        return DATASET_TITLES.get(name) or Path(name).name

    def load_model(self, model: str | None = None, device: str = "cpu") -> nn.Module:
        saved = self.settings["model"]
        if model is None and self.is_own:
            raise ValueError(
                f"{self.folder} was trained with {saved!r}, and a run folder alone never gets to "
                f"execute a file. If you trust it, name it yourself: model={saved!r}"
            )
        module = construct(located(model or saved), self.settings["options"])
        try:
            module.load_state_dict(read_tensors(self.folder / WEIGHTS)[0])
        except RuntimeError as error:
            raise ValueError(
                f"{self.folder / WEIGHTS} does not fit {model or saved}: {error}"
            ) from None
        if self.settings.get("blind"):
            blindfold(module)
        return module.to(choose_device(device)).eval()


def has_finished(folder: Path) -> bool:
    return (folder / METRICS).exists() and bool(read_json(folder / METRICS, "finished")["finished"])


def load_model(
    folder: str | PathLike[str], model: str | None = None, device: str = "cpu"
) -> nn.Module:
    """Return a run's best weights in their model, ready to evaluate.

    For a run of your own class, name it again: `model="my_file.py:MyClass"`.
    """
    return Run(folder).load_model(model, device)


def reference_run(model: str) -> Run:
    return Run(workspace.shipped(f"outputs/reference/{model}"))


def runs_with_weights() -> list[Run]:
    """List the reference runs, then the user's own."""
    places = (workspace.shipped("outputs/reference"), workspace.runs_folder())
    return [Run(path.parent) for place in places for path in sorted(place.glob(f"*/{WEIGHTS}"))]


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
        raise ValueError(
            f"{path} has format {content['format']!r}, and this rpmlib reads {FORMAT}; upgrade it"
        )
    if not isinstance(content, dict) or not content.keys() >= {"format", *keys}:
        raise ValueError(f"{path} was not written by rpmlib, or is damaged")
    return content


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return a safetensors file's tensors and its notes."""
    try:
        with safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from None

"""Read a run folder. docs/runs.md describes the format."""

import errno
import gzip
import io
import json
import math
import zlib
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from rpmlib import workspace
from rpmlib.config import IN_MEMORY
from rpmlib.data.collection import Puzzles
from rpmlib.data.datasets import dataset_title, open_dataset
from rpmlib.models.registry import MODELS, Model, ModelCode, model_code
from rpmlib.puzzles.layouts import SHORT_NAMES
from rpmlib.training.blind import blindfold
from rpmlib.training.building import construct
from rpmlib.training.evaluation import accuracy_table, score
from rpmlib.training.hardware import choose_device
from rpmlib.training.identity import code_record, has_same_code
from rpmlib.training.probe import probe_scores, same_scores
from rpmlib.training.upgrade import upgrade

FORMAT = 1
SETTINGS, METRICS, LOG, PREDICTIONS = "settings.json", "metrics.json", "log.csv", "predictions.csv"
WEIGHTS, CHECKPOINT = "weights.safetensors", "checkpoint.safetensors"
PROBE, SOURCE, SEEN = "probe.json", "source", "seen.safetensors"
PACKED_PREDICTIONS = f"{PREDICTIONS}.gz"  # in a copy without weights


class Run:
    """A finished or paused run. Opening one reads data only, and executes nothing."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = workspace.locate(folder)
        if not (self.folder / SETTINGS).is_file():
            raise FileNotFoundError(
                errno.ENOENT, f"no run folder (it has no {SETTINGS})", str(self.folder)
            )
        self._take(read_json(self.folder / SETTINGS, "settings", "data"))

    def _take(self, stored: dict[str, Any]) -> None:
        self.stored_record, self.record = stored, upgrade(stored)
        self.settings: dict[str, Any] = self.record["settings"]

    def __repr__(self) -> str:
        return f"<Run {workspace.shown(self.folder)}>"

    @property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folder / METRICS, "finished") | {"model": self.settings["model"]}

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
        return _read_table(self.folder / LOG)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row a test puzzle, as `evaluate` gives them."""
        if not self.finished:
            raise ValueError(f"{self.folder} has not finished, so it has not been tested")
        table, test = self._read_predictions(), self.metrics["test"]
        whole = len(table) == test["count"] and table.dtypes.get("correct") == "bool"
        if not whole or not math.isclose(100 * table["correct"].mean(), test["average"]):
            raise ValueError(
                f"{self.folder / PREDICTIONS} is damaged: "
                f"it does not hold the {test['count']:,} results of {METRICS}"
            )
        return table

    def _read_predictions(self) -> pd.DataFrame:
        packed = self.folder / PACKED_PREDICTIONS
        return _read_table(packed if packed.exists() else self.folder / PREDICTIONS)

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
        if self.init:
            switches.append(f"from {Path(self.init).name}")
        how = ", ".join([s["preset"], s["supervision"], *switches, f"seed {s['seed']}"])
        some = [SHORT_NAMES.get(name, name) for name in s["layouts"].split(",") if name != "all"]
        data = " ".join([self.dataset_title, "+".join(some)]).strip()
        return f"{self.model_title} on {data} ({how})"

    @property
    def model_title(self) -> str:
        name: str = self.settings["model"]
        return name.rpartition(":")[2] if self.is_own else MODELS[name].title

    @property
    def dataset_title(self) -> str:
        return dataset_title(self.settings["dataset"])

    @property
    def init(self) -> str | None:
        """The folder of the run whose weights it started from."""
        return self.settings.get("init")

    def open_data(self) -> Puzzles:
        """Return the run's dataset, if it still is what the run was trained and tested on."""
        s = self.settings
        puzzles = open_dataset(s["dataset"], s["per_layout"], s["data_seed"], s["layouts"], True)
        if puzzles.fingerprint() != self.record["data"]["fingerprint"]:
            raise ValueError(
                f"{s['dataset']} has changed since {self.folder} was trained on it "
                "(its fingerprint differs)"
            )
        return puzzles

    def load_model(self, model: Model | None = None, device: str = "cpu") -> nn.Module:
        saved = self.settings["model"]
        if model is None and self.is_own and not saved.startswith(IN_MEMORY):
            raise ValueError(
                f"{self.folder} was trained with {saved!r}, and a run folder alone never gets to "
                f"execute a file. If you trust it, name it yourself: model={saved!r}"
            )
        code = model_code(model or saved)
        if self.record.get("new_parent") and code.base == "hcv_arr":
            raise ValueError(
                f"{self.folder} is a run of the compact form, which is now SteerableARR: "
                f"derive {code.cls.__name__} from rpmlib.SteerableArr"
            )
        module = construct(code, self.settings["options"])
        try:
            module.load_state_dict(read_tensors(self.folder / WEIGHTS)[0])
        except RuntimeError as error:
            raise ValueError(f"{self.folder / WEIGHTS} does not fit {code.name}: {error}") from None
        if not (self._was_trained_with(code) or self._behaves_as_trained(module)):
            files = ", ".join(str(source.path) for source in code.sources.values()) or code.name
            message = (
                f"the code of {files} has changed since {self.folder} was trained, and its weights "
                "no longer give the scores that they gave. Undo the edit, or train again."
            )
            if (self.folder / SOURCE).is_dir():
                message += f" The run's own code is in {self.folder / SOURCE}"
            raise ValueError(message)
        if self.settings.get("blind"):
            blindfold(module)
        module.to(choose_device(device)).eval()
        return module

    def _was_trained_with(self, code: ModelCode) -> bool:
        same_name = code.name.rpartition(":")[2] == self.settings["model"].rpartition(":")[2]
        return same_name and has_same_code(self.record, self.finished, code_record(code))

    def _behaves_as_trained(self, module: nn.Module) -> bool:
        if (self.folder / PROBE).exists():
            recorded = read_json(self.folder / PROBE, "scores")["scores"]
            return same_scores(recorded, probe_scores(module))
        if not self.finished:
            return False
        # A run from before 0.4.0 has no probe, so its test is repeated in part.
        test = self.open_data().select(split="test").spread(self.settings.get("test_puzzles"))
        rows = np.unique(np.linspace(0, len(test) - 1, 500, dtype=int))
        if self.settings.get("blind"):
            blindfold(module)
        agree = score(module, test[rows]).argmax(1) == self.predictions["prediction"][rows]
        return bool(agree.mean() > 0.995)  # ties may tip


def has_finished(folder: Path) -> bool:
    return (folder / METRICS).exists() and bool(read_json(folder / METRICS, "finished")["finished"])


def as_run(run: Run | str | PathLike[str]) -> Run:
    if not isinstance(run, Run | str | PathLike):
        raise ValueError(f"expected a run or its folder, not a {type(run).__name__}")
    return run if isinstance(run, Run) else Run(run)


def load_model(
    folder: Run | str | PathLike[str], model: Model | None = None, device: str = "cpu"
) -> nn.Module:
    """Return a run's best weights in their model, ready to evaluate.

    For a run of your own class, give it again: `model=MyClass` or `model="my_file.py:MyClass"`.
    """
    return as_run(folder).load_model(model, device)


def reference_run(model: str) -> Run:
    """Open a run that comes with rpmlib, by the name of its folder in outputs/reference."""
    return Run(workspace.shipped(f"outputs/reference/{model}"))


def runs_with_weights() -> list[Run]:
    """List the reference runs, then the user's own."""
    places = (workspace.shipped("outputs/reference"), workspace.runs_folder())
    return [Run(path.parent) for place in places for path in sorted(place.glob(f"*/{WEIGHTS}"))]


def read_json(path: Path, *keys: str, newest: int = FORMAT) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if isinstance(content, dict) and content.get("format", FORMAT) not in range(1, newest + 1):
        raise ValueError(
            f"{path} has format {content['format']!r}, and this rpmlib reads {newest}; upgrade it"
        )
    if not isinstance(content, dict) or not content.keys() >= {"format", *keys}:
        raise ValueError(f"{path} was not written by rpmlib, or is damaged")
    return content


def _read_table(path: Path) -> pd.DataFrame:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if not content.endswith(b"\n"):
            raise ValueError("its last line is cut short")
        return pd.read_csv(io.BytesIO(content))
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return a safetensors file's tensors and its notes."""
    try:
        with safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from None

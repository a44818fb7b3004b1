"""A saved sweep: one JSON file with its rows, and each run's settings, log and predictions.

In format 1 the file only named its runs, whose folders lay beside it.
"""

import base64
import gzip
import io
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from rpmlib.data.records import short_hash
from rpmlib.training.runs import Run, read_json
from rpmlib.training.upgrade import upgrade_sweep
from rpmlib.training.writer import folder_name, write_json

FORMAT = 2
Rows = Mapping[str, list[Run]]


class SavedRun(Run):
    """A finished run without its weights. Its `folder` is the file's path and its own name."""

    def __init__(self, file: Path, name: str, content: dict[str, Any]) -> None:
        self.folder, self._entry, self._tests = file / name, content["runs"][name], content["tests"]
        self._take(self._entry["record"])

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(self._entry["metrics"], model=self.settings["model"])

    @property
    def finished(self) -> bool:
        return True

    @cached_property
    def log(self) -> pd.DataFrame:
        with _naming_damage(self.folder.parent):
            return pd.read_csv(io.StringIO(self._entry["log"]))

    def _read_predictions(self) -> pd.DataFrame:
        with _naming_damage(self.folder.parent):
            packed = base64.b64decode(self._tests[self._entry["test"]])
            table = pd.read_csv(io.BytesIO(gzip.decompress(packed)))
            table["prediction"] = [int(digit) for digit in self._entry["predictions"]]
            return table.assign(correct=table["prediction"] == table["target"])

    def load_model(self, model: Any = None, device: str = "cpu") -> Any:
        raise ValueError(f"{self.folder.parent} keeps its runs without their weights")


@contextmanager
def _naming_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{file} is damaged: {error!r}") from None


def _open(file: Path) -> tuple[dict[str, Any], dict[str, Run]]:
    content = read_json(file, "title", "rows", "published", newest=FORMAT)
    if content["format"] == 1:
        rows = [*content["rows"].values(), *content.get("trials", {}).values()]
        return content, {name: Run(file.parent / name) for names in rows for name in names}
    with _naming_damage(file):
        return content, {name: SavedRun(file, name, content) for name in content["runs"]}


def read(file: Path) -> dict[str, Any]:
    """Return the arguments of `Results`."""
    content, runs = _open(file)
    with _naming_damage(file):
        content = upgrade_sweep(content, {name: run.stored_record for name, run in runs.items()})
        found = {key: content.get(key) for key in ("title", "published", "budgets")}
        for key in ("rows", "trials"):
            found[key] = {k: [runs[n] for n in names] for k, names in content.get(key, {}).items()}
    return found


def runs_in(folder: Path) -> list[Run]:
    """Return the runs of all the sweeps that are saved in a folder."""
    runs: list[Run] = []
    for file in sorted(folder.glob("*.json")):
        with suppress(ValueError, OSError):  # some other file
            runs += _open(file)[1].values()
    return runs


def write(file: Path, rows: Rows, trials: Rows, **more: Any) -> None:
    """The file keeps the runs that it held, even those that no row names any longer."""
    runs: dict[str, Run] = {}
    with suppress(ValueError, OSError):
        runs = {folder_name(run.record): run for run in _open(file)[1].values()}
    content = {"format": FORMAT, **more, "runs": {}, "tests": {}}
    for key, part in {"rows": rows, "trials": trials}.items():
        named = {
            label: {folder_name(run.record): run for run in own} for label, own in part.items()
        }
        content[key] = {label: list(own) for label, own in named.items()}
        runs |= {name: run for own in named.values() for name, run in own.items()}
    for name, run in runs.items():
        test = run.predictions.drop(columns=["prediction", "correct"]).to_csv(index=False).encode()
        key = f"{short_hash(test):x}"  # runs on the same puzzles share one table of them
        if key not in content["tests"]:
            content["tests"][key] = base64.b64encode(gzip.compress(test, mtime=0)).decode()
        content["runs"][name] = {
            "record": run.record,
            "metrics": run.metrics,
            "log": run.log.to_csv(index=False, float_format="%.6g"),
            "test": key,
            "predictions": "".join(map(str, run.predictions["prediction"])),
        }
    file.parent.mkdir(parents=True, exist_ok=True)
    write_json(file, content)

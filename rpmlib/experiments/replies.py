"""A language model's or a person's replies to exported prompts, in the form of a finished run."""

import csv
import io
import json
import re
from collections import Counter
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rpmlib import workspace
from rpmlib.config import IN_MEMORY, check_names
from rpmlib.data.collection import Puzzles, as_puzzles
from rpmlib.data.io.prompts import prompt_ids, shown_order
from rpmlib.data.puzzle import Puzzle
from rpmlib.data.records import NO_TARGET
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.training.runs import Run
from rpmlib.training.settings import Settings

UNREAD = -1
MAX_BYTES = 1 << 30
_MARKUP = re.compile(r"\\boxed|\\text|[*_`$#\"'(){}\[\]]")
_NUMBER = r"(?:(?:candidate|option|panel|number) ?)?([1-8])(?:\.0)?[.!]?"
_ALONE, _CONCLUSION = re.compile(_NUMBER), re.compile(rf"\banswer(?: is)? ?[:=]? ?{_NUMBER}$")


def number_in(reply: object) -> int | None:
    """Return the number of a reply that is one, or that ends in "answer: N" or "answer is N"."""
    text = " ".join(_MARKUP.sub("", str(reply)).lower().split())
    found = _ALONE.fullmatch(text) or _CONCLUSION.search(text)
    return int(found[1]) if found else None


class Replies(Run):
    """Read a .jsonl or .csv file with `id` and `reply`. `puzzles` are those that were exported.

    A reply that is missing or cannot be read counts as wrong, and is listed in `unread`.
    """

    def __init__(
        self, file: str | PathLike[str], puzzles: Puzzles | Puzzle, name: str | None = None
    ) -> None:
        self.folder, self.puzzles = workspace.locate(file), as_puzzles(puzzles)
        if not self.puzzles or (self.puzzles.column("target") == NO_TARGET).any():
            raise ValueError(f"{self.puzzles.name} has no known answers to hold the replies to")
        ids, replies = prompt_ids(self.puzzles), _read(self.folder)
        if strangers := sorted(replies.keys() - set(ids)):
            raise ValueError(
                f"{self.folder}: {len(strangers):,} ids, such as {strangers[0][:40]!r}, belong to "
                f"none of these {len(ids):,} puzzles; give the selection that was exported"
            )
        numbers = {key: number_in(reply) for key, reply in replies.items()}
        self._choices = {key: shown_order(key)[n - 1] for key, n in numbers.items() if n}
        table = self.puzzles.table().assign(id=ids, reply=[replies.get(key) for key in ids])
        table["prediction"] = [self._choices.get(key, UNREAD) for key in ids]
        self._table = table.assign(correct=table["prediction"] == table["target"])

        generated = {title: key for key, title in DATASET_TITLES.items()}
        known = self.puzzles.is_generated and generated.get(self.puzzles.name)
        self.settings = asdict(Settings()) | {
            "model": IN_MEMORY + (name or self.folder.stem),
            "dataset": known or IN_MEMORY + self.puzzles.name,
            "preset": "replies",
            "layouts": self._layouts(),
        }
        data = {"fingerprint": self.puzzles.fingerprint()}
        self.record = {"settings": self.settings, "data": data, "model_source": str(self.folder)}

    def __repr__(self) -> str:
        right = f"{self.metrics['test']['average']:.1f}% of {len(self.puzzles):,}"
        return f"<Replies of {self.model_title}: {right}, with {len(self.unread):,} unread>"

    def __call__(self, puzzles: Puzzles) -> NDArray[Any]:
        """Return (N, 8) scores that rule out all but the choice, or NaN where there is none."""
        choices = np.array([self._choices.get(key, UNREAD) for key in prompt_ids(puzzles)])
        scores = np.where(choices[:, None] == np.arange(8), 0, -np.inf)
        return np.where(choices[:, None] == UNREAD, np.nan, scores)

    @property
    def unread(self) -> pd.DataFrame:
        """The puzzles whose reply is missing or cannot be read, with what it said."""
        table = self._table[self._table["prediction"] == UNREAD]
        return table[["id", "layout", "number", "reply"]]

    @property
    def answered(self) -> Puzzles:
        return self.puzzles[self._table["prediction"].to_numpy() != UNREAD]

    @property
    def metrics(self) -> dict[str, Any]:
        test = {"count": len(self._table), "average": 100 * self._table["correct"].mean()}
        return {"test": test, "unread": len(self.unread), "planned_steps": 0, "parameters": np.nan}

    @property
    def finished(self) -> bool:
        return True

    @property
    def model_title(self) -> str:
        return str(self.settings["model"].removeprefix(IN_MEMORY))

    @property
    def title(self) -> str:
        return f"{self.model_title} on {self.dataset_title} (replies)"

    def _read_predictions(self) -> pd.DataFrame:
        return self._table

    def _layouts(self) -> str:
        present = self._table["layout"].unique()
        return "all" if len(present) >= 7 else ",".join(present)

    def open_data(self) -> Puzzles:
        return self.puzzles

    def load_model(self, model: Any = None, device: str = "cpu") -> Any:
        raise ValueError(f"{self.folder} holds replies, and no model")


def _read(path: Path) -> dict[str, object]:
    check_names([path.suffix.lower()], [".jsonl", ".csv"], "kind of replies")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".csv":
            mark = max(",;\t", key=text.partition("\n")[0].count)  # it varies by country
            table = csv.DictReader(
                io.StringIO(text), delimiter=mark, skipinitialspace=True, strict=True
            )
            table.fieldnames = [name.strip().lower() for name in table.fieldnames or ()]
            rows = list(table)
        else:
            rows = [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, csv.Error, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not UTF-8: {error}") from None
    if not rows or not all(isinstance(row, dict) and {"id", "reply"} <= set(row) for row in rows):
        raise ValueError(
            f"{path} should hold replies, each with an id and a reply. "
            "In a CSV file, the first line must name those two columns"
        )
    pairs = [(key, row["reply"]) for row in rows if (key := str(row["id"]).strip()) or row["reply"]]
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise ValueError(f"{path} has {count} replies to {key[:40]!r}; keep one")
    return dict(pairs)

"""What lies behind a solver's accuracy: shortcuts, errors and confidence."""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from os import PathLike
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import softmax
from torch import nn

from rpmlib.data.collection import RULE_FILTERS, Puzzles
from rpmlib.data.contexts import CONTEXTS, with_context
from rpmlib.data.generate import generate_test
from rpmlib.puzzles.candidates import VARIANT_TITLES
from rpmlib.puzzles.checker import solve
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.puzzles.symbols import LOOKS, Panel
from rpmlib.puzzles.vote import votes
from rpmlib.training.dataset import open_dataset
from rpmlib.training.evaluation import (
    CHANCE,
    accuracy_table,
    prediction_table,
    score,
    with_interval,
)
from rpmlib.training.runs import Run
from rpmlib.training.values import convert

Scorer = Callable[[Puzzles], NDArray[Any]]
ATTRIBUTES = ("Number", "Position", *LOOKS)
# Right answers are a little more regular than wrong ones, so even a candidate seen alone tells
# something. A flag takes twice chance, at the low end of the 95% interval.
SUSPICIOUS = 2 * CHANCE
_test_puzzles = lru_cache(4)(generate_test)  # every context and every solver meets the same ones


class Audit:
    """Question a run, a model, or any function from `Puzzles` to their (N, 8) scores.

    It is tested on `count` generated test puzzles of each layout. `model` names the file of a
    run's own class. `puzzles` are those whose errors are examined: by default the test puzzles of
    the run's own dataset or, without a run, of I-RAVEN.
    """

    def __init__(
        self,
        solver: Run | str | PathLike[str] | nn.Module | Scorer,
        count: int = 200,
        model: str | None = None,
        puzzles: Puzzles | None = None,
        device: str = "auto",
    ) -> None:
        self.count = convert(count, Annotated[int, Field(ge=2, le=20_000)], "parameter count")
        if isinstance(solver, str | PathLike):
            solver = Run(solver)
        self.run = solver if isinstance(solver, Run) else None
        self._solver = solver.load_model(model, device) if isinstance(solver, Run) else solver
        name = getattr(solver, "__name__", type(solver).__name__)
        self.title: str = getattr(solver, "title", name)
        self._puzzles, self._accuracies = puzzles, dict[tuple[str, str], pd.DataFrame]()

    def scores(self, puzzles: Puzzles) -> NDArray[Any]:
        solver = self._solver
        scores = score(solver, puzzles) if isinstance(solver, nn.Module) else solver(puzzles)
        if np.shape(scores) != (len(puzzles), 8):
            raise ValueError(
                f"{self.title} gave scores of shape {np.shape(scores)}, not ({len(puzzles)}, 8)"
            )
        return np.asarray(scores, float)

    def accuracy(self, dataset: str, context: str = "intact") -> pd.DataFrame:
        """Return the accuracy on all seven layouts, whichever the solver was trained on."""
        if (dataset, context) not in self._accuracies:
            test = with_context(self._generated(dataset), context)
            table = accuracy_table(prediction_table(test, self.scores(test)))
            self._accuracies[dataset, context] = table
        return self._accuracies[dataset, context]

    def contexts(self, contexts: Iterable[str] = CONTEXTS) -> pd.DataFrame:
        """Return the accuracy on each dataset, with the context intact, blank, or another's.

        The datasets share their contexts and answers, and differ only in the wrong candidates.
        """
        rows = {
            (title, context): self.accuracy(dataset, context).loc["all"]
            for context in contexts
            for dataset, title in VARIANT_TITLES.items()
        }
        table = pd.DataFrame(rows).T.rename_axis(["dataset", "context"]).astype({"count": int})
        return table.reset_index()

    def flags(self) -> list[str]:
        """Say what speaks for a shortcut. An empty list means that these checks found none."""
        table = self.contexts().set_index(["dataset", "context"])
        found = [
            f"It solves {row['accuracy']:.0f}% of {dataset} with the context {context}."
            for (dataset, context), row in table.iterrows()
            if context != "intact" and row["low"] > SUSPICIOUS
        ]
        biased, fair = table.loc["RAVEN", "intact"], table.loc["I-RAVEN", "intact"]
        if biased["low"] > SUSPICIOUS and fair["high"] - CHANCE < (biased["low"] - CHANCE) / 2:
            found.append(
                f"It falls from {biased['accuracy']:.0f}% to {fair['accuracy']:.0f}% when RAVEN's "
                "wrong candidates give way to I-RAVEN's."
            )
        return found

    def layouts(self) -> pd.DataFrame:
        """Return the accuracy on each layout, and whether the run was trained on it."""
        settings = self.run.settings if self.run else {"dataset": "iraven", "layouts": "all"}
        dataset = settings["dataset"]
        seen = open_dataset(dataset, 1, layouts=settings["layouts"], quiet=True).select(
            split="train"
        )
        table = self.accuracy(dataset if dataset in DATASET_TITLES else "iraven").drop("all")
        return table.assign(trained=table.index.isin(seen.counts().index))

    def by_rule(self) -> pd.DataFrame:
        """Return the accuracy on the puzzles that have each rule on each attribute."""
        puzzles, scores = self.examined
        correct = scores.argmax(1) == puzzles.column("target")
        rows = [
            (*phrase.split(" on "), has.sum(), 100 * correct[has].mean())
            for phrase in RULE_FILTERS
            if " on " in phrase and (has := puzzles.have_rule(phrase)).any()
        ]
        return pd.DataFrame(rows, columns=["rule", "attribute", "count", "accuracy"])

    def mistakes(self) -> pd.DataFrame:
        """Say how often the wrong choice differs from the answer in each attribute, in percent.

        Beside that stands the same for all wrong candidates of those puzzles: a blind guess.
        """
        puzzles, scores = self.examined
        failed = (scores.argmax(1) != puzzles.column("target")) & puzzles.has_entities
        chosen, offered = [], []
        for puzzle, choice in zip(puzzles[failed], scores.argmax(1)[failed], strict=True):
            assert puzzle.symbols is not None
            candidates = puzzle.symbols.panels[8:]
            gaps = [differences(candidates[puzzle.target], panel) for panel in candidates]
            chosen.append(gaps[choice])
            offered += gaps[: puzzle.target] + gaps[puzzle.target + 1 :]
        shares = {"the wrong choice": chosen, "any wrong candidate": offered}
        return pd.DataFrame(
            {
                k: 100 * pd.DataFrame(v, columns=ATTRIBUTES, dtype=float).mean()
                for k, v in shares.items()
            }
        )

    def calibration(self, bins: int = 10) -> pd.DataFrame:
        """Bin puzzles by confidence, the top of their softmax, and give each bin's accuracy."""
        puzzles, scores = self.examined
        confidence = 100 * softmax(scores, axis=1).max(1)
        correct = pd.Series(scores.argmax(1) == puzzles.column("target"))
        places = np.minimum(confidence * bins // 100, bins - 1)
        return pd.DataFrame(
            {"confidence": confidence[own.index].mean(), **with_interval(own)}
            for _, own in correct.groupby(places)
        )

    def calibration_error(self) -> float:
        """Return the mean gap between confidence and accuracy over the bins, in points."""
        table = self.calibration()
        return float(
            np.average(abs(table["confidence"] - table["accuracy"]), weights=table["count"])
        )

    @cached_property
    def examined(self) -> tuple[Puzzles, NDArray[Any]]:
        """The puzzles whose errors are examined, and their scores."""
        puzzles = self._own_test() if self._puzzles is None else self._puzzles
        if not puzzles:
            raise ValueError(f"there are no puzzles to examine in {puzzles.name}")
        return puzzles, self.scores(puzzles)

    def _own_test(self) -> Puzzles:
        if self.run is None:
            return self._generated("iraven")
        dataset, layouts = self.run.settings["dataset"], self.run.settings["layouts"]
        if dataset in DATASET_TITLES:
            return self._generated(dataset).select(layout=layouts)
        files = open_dataset(dataset, layouts=layouts, quiet=True)
        return files.select(split="test").spread(7 * self.count)

    def _generated(self, dataset: str) -> Puzzles:
        """No seed's training has a test puzzle's number, so these are unseen by any run."""
        seed = self.run.settings["data_seed"] if self.run else 0
        return _test_puzzles(dataset, self.count, seed)


def differences(answer: Panel, other: Panel) -> list[bool]:
    """Say in which of `ATTRIBUTES` a candidate departs from the answer."""
    found = set()
    for a, b in zip(answer, other, strict=True):
        if len(a.Position) == len(b.Position):
            found |= {n for n in ATTRIBUTES[1:] if sorted(getattr(a, n)) != sorted(getattr(b, n))}
        else:  # more or fewer of the same shapes is a change of Number alone
            found |= {"Number", *(n for n in LOOKS if {*getattr(b, n)} - {*getattr(a, n)})}
    return [name in found for name in ATTRIBUTES]


def voter(puzzles: Puzzles) -> NDArray[Any]:
    """A planted cheat: it reads the candidates' true attributes, and picks the most typical."""
    return np.array([votes(p.symbols.panels[8:]) for p in puzzles if p.symbols])


def rule_checker(puzzles: Puzzles) -> NDArray[Any]:
    """A planted honest solver: it checks the true rules against the true attributes."""
    scores = np.zeros((len(puzzles), 8))
    for own, puzzle in zip(scores, puzzles, strict=True):
        if puzzle.symbols and puzzle.symbols.panels[0][0].Position:  # not a blank context
            own[solve(puzzle.symbols)] = 10
    return scores

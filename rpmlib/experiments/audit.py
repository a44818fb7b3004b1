"""What lies behind a solver's accuracy: shortcuts, errors and confidence."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from os import PathLike
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import softmax
from scipy.stats import binom
from torch import nn

from rpmlib.config import check_whole, convert
from rpmlib.data.collection import Puzzles
from rpmlib.data.contexts import CONTEXTS, with_context
from rpmlib.data.generate import generate_test
from rpmlib.data.labels import RULE_FILTERS
from rpmlib.data.screenshots import CHANGES, Change, changed
from rpmlib.experiments.replies import Replies
from rpmlib.models.registry import Model
from rpmlib.puzzles.candidates import VARIANT_TITLES
from rpmlib.puzzles.generator import DATASET_TITLES, MESH_DATASET
from rpmlib.puzzles.layouts import SHORT_NAMES, layout_names
from rpmlib.puzzles.symbols import LOOKS, Panel
from rpmlib.training.evaluation import (
    CHANCE,
    accuracy_table,
    prediction_table,
    score,
    with_interval,
)
from rpmlib.training.runs import Run

Scorer = Callable[[Puzzles], NDArray[Any]]
ATTRIBUTES = ("Number", "Position", *LOOKS)
# Right answers are a little more regular than wrong ones, so even a candidate seen alone tells
# something. A flag takes twice chance, at the low end of the 95% interval.
SUSPICIOUS = 2 * CHANCE
_CHUNK = 2000  # puzzles whose changed pictures are held at once
_test_puzzles = lru_cache(4)(generate_test)  # every context and every solver meets the same ones


class Audit:
    """Question a run, a model, or any function from `Puzzles` to their (N, 8) scores.

    It is tested on `count` generated test puzzles of each layout. `model` gives a run's own
    class again. `puzzles` are those whose errors are examined: by default the test puzzles of
    the run's own dataset or, without a run, of I-RAVEN.
    """

    def __init__(
        self,
        solver: Run | str | PathLike[str] | nn.Module | Scorer,
        count: int = 200,
        model: Model | None = None,
        puzzles: Puzzles | None = None,
        device: str = "auto",
    ) -> None:
        self.count = convert(count, Annotated[int, Field(ge=2, le=20_000)], "parameter count")
        if not isinstance(puzzles, Puzzles | None):
            raise ValueError(f"puzzles is a {type(puzzles).__name__}; expected rpmlib.Puzzles")
        if isinstance(solver, str | PathLike):
            solver = Run(solver)
        self.run = solver if isinstance(solver, Run) and not isinstance(solver, Replies) else None
        self._solver: Any = self.run.load_model(model, device) if self.run else solver
        name = getattr(solver, "__name__", type(solver).__name__)
        self.title: str = getattr(solver, "title", name)
        if isinstance(solver, Replies) and puzzles is None:
            puzzles = solver.answered
            self.title += f", less {len(solver.unread):,} unread" * (len(solver.unread) > 0)
        self._puzzles, self._accuracies = puzzles, dict[tuple[str, str], pd.DataFrame]()

    def scores(self, puzzles: Puzzles) -> NDArray[Any]:
        solver = self._solver
        scores = score(solver, puzzles) if isinstance(solver, nn.Module) else solver(puzzles)
        if np.shape(scores) != (len(puzzles), 8):
            raise ValueError(
                f"{self.title} gave scores of shape {np.shape(scores)}, not ({len(puzzles)}, 8)"
            )
        values = np.asarray(scores, float)
        if isinstance(solver, Replies) and np.isnan(values).any():
            raise ValueError(
                f"this check needs other puzzles than those that {solver.model_title} answered; "
                "replies have by_rule and mistakes"
            )
        # Minus infinity may rule out some candidates, but not all.
        for bad in np.flatnonzero(~np.isfinite(values.max(axis=1)))[:1]:
            raise ValueError(f"{self.title} gives {puzzles[bad].name} scores that are not finite")
        return values

    def accuracy(self, dataset: str, context: str = "intact") -> pd.DataFrame:
        """Return the accuracy on all seven layouts, whichever the solver was trained on."""
        if (dataset, context) not in self._accuracies:
            test = with_context(self._generated(dataset), context)
            scores = self.scores(test)
            if context == "intact":  # without the context, an honest solver has nothing to say
                self._check_varied(scores, test)
            self._accuracies[dataset, context] = accuracy_table(prediction_table(test, scores))
        return self._accuracies[dataset, context]

    def contexts(self, contexts: Iterable[str] = CONTEXTS) -> pd.DataFrame:
        """Return the accuracy on each dataset, with the context intact, blank, or another's.

        The datasets share their contexts and answers, and differ only in the wrong candidates.
        A solver of I-RAVEN-Mesh is tested on that too.
        """
        if self._puzzles is not None:
            with_mesh = bool(self._puzzles.has_mesh.any())
        else:
            with_mesh = bool(self.run and self.run.settings["dataset"] == MESH_DATASET)
        rows = {
            (DATASET_TITLES[dataset], context): self.accuracy(dataset, context).loc["all"]
            for context in contexts
            for dataset in [*VARIANT_TITLES, *[MESH_DATASET] * with_mesh]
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
        return found + self._place_flags()

    def _place_flags(self) -> list[str]:
        """Where the answers favour one place, see whether the solver lives on that."""
        if self._puzzles is not None:
            targets = self._puzzles.column("target")
        elif self.run and self.run.finished:  # its files are then needed only if it is so
            targets = self.run.predictions["target"].to_numpy()
        else:
            targets = self._test.column("target")
        if not lopsided(targets):
            return []
        stored, even = (
            accuracy_table(prediction_table(puzzles, scores)).loc["all"]
            for puzzles, scores in ((self._test, self.scores(self._test)), self.examined)
        )
        if stored["low"] <= even["high"]:
            return []
        places = np.bincount(targets)
        return [
            f"It falls from {stored['accuracy']:.0f}% to {even['accuracy']:.0f}% when the answers "
            f"of {self._test.name} are spread over all places: "
            f"{places.max() / len(targets):.0%} of them are candidate {places.argmax()}."
        ]

    def layouts(self) -> pd.DataFrame:
        """Return the accuracy on each layout, and whether the run was trained on it."""
        settings = self.run.settings if self.run else {"dataset": "iraven", "layouts": "all"}
        dataset, layouts = settings["dataset"], settings["layouts"]
        if dataset in DATASET_TITLES:
            names = SHORT_NAMES if layouts == "all" else layout_names(layouts)
            seen = [SHORT_NAMES[name] for name in names]
        else:
            dataset, seen = "iraven", self._run_data.select(split="train").counts().index
        table = self.accuracy(dataset).drop("all")
        return table.assign(trained=table.index.isin(seen))

    def robustness(self, changes: Mapping[str, Change] = CHANGES) -> pd.DataFrame:
        """Return the accuracy after each change to the pictures, and the points that it costs."""
        if isinstance(self._solver, Replies):
            raise ValueError("replies cannot be asked again about other pictures")
        puzzles, clean = self.examined
        scores = {"unchanged": clean}
        for name, change in changes.items():
            starts = range(0, len(puzzles), _CHUNK)
            parts = (changed(puzzles[i : i + _CHUNK], change) for i in starts)
            scores[name] = np.concatenate(list(map(self.scores, parts)))
        targets = puzzles.column("target")
        rows = {k: with_interval(pd.Series(v.argmax(1) == targets)) for k, v in scores.items()}
        table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="change"))
        return table.assign(drop=table["accuracy"].iloc[0] - table["accuracy"])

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
        names = [*ATTRIBUTES, "Mesh"] if puzzles.has_mesh.any() else ATTRIBUTES
        chosen, offered = [], []
        for puzzle, choice in zip(puzzles[failed], scores.argmax(1)[failed], strict=True):
            assert puzzle.symbols is not None
            candidates = puzzle.symbols.panels[8:]
            answer = candidates[puzzle.target]
            found = (differences(answer, panel, puzzle.has_mesh) for panel in candidates)
            gaps = [dict(zip(names, own, strict=False)) for own in found]
            chosen.append(gaps[choice])
            offered += gaps[: puzzle.target] + gaps[puzzle.target + 1 :]
        shares = {"the wrong choice": chosen, "any wrong candidate": offered}
        return pd.DataFrame(
            {k: 100 * pd.DataFrame(v, columns=names, dtype=float).mean() for k, v in shares.items()}
        )

    def calibration(self, bins: int = 10) -> pd.DataFrame:
        """Bin puzzles by confidence, the top of their softmax, and give each bin's accuracy."""
        check_whole("bins", bins, 1, 1000)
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
        """The puzzles whose errors are examined, and their scores.

        Lopsided answers are spread first, or a liking for one place would pass for skill.
        """
        puzzles = self._test
        shuffled = isinstance(self._solver, Replies)  # its prompts had their own order
        if lopsided(puzzles.column("target")) and not shuffled:
            puzzles = puzzles.with_even_targets()
        scores = self.scores(puzzles)
        self._check_varied(scores, puzzles)
        return puzzles, scores

    @cached_property
    def _test(self) -> Puzzles:
        if self._puzzles is not None:
            puzzles = self._puzzles
        elif self.run is None:
            puzzles = self._generated("iraven")
        else:
            settings, puzzles = self.run.settings, self._run_data
            if settings["dataset"] in DATASET_TITLES:  # `count` may be more than the run had
                puzzles = self._generated(settings["dataset"]).select(layout=settings["layouts"])
            else:
                puzzles = puzzles.select(split="test").spread(7 * self.count)
        if not puzzles:
            raise ValueError(f"there are no puzzles to examine in {puzzles.name}")
        return puzzles

    @cached_property
    def _run_data(self) -> Puzzles:
        assert self.run is not None
        try:
            return self.run.open_data()
        except ValueError as error:
            raise ValueError(f"{error}. Or give the puzzles to examine, as puzzles=") from None

    def _check_varied(self, scores: NDArray[Any], puzzles: Puzzles) -> None:
        if not (alike := constant(scores, puzzles)):
            return
        if puzzles.is_generated:  # a vote ties on I-RAVEN by design, and is no constant for that
            raven = self._generated("raven")
            if not constant(self.scores(raven), raven):
                return
        raise ValueError(
            f"{self.title} gives constant scores: the same for every {alike} of {puzzles.name}, "
            "so it cannot be audited"
        )

    def _generated(self, dataset: str) -> Puzzles:
        """No seed's training has a test puzzle's number, so these are unseen by any run."""
        seed = self.run.settings["data_seed"] if self.run else 0
        return _test_puzzles(dataset, self.count, seed)


def constant(scores: NDArray[Any], puzzles: Puzzles) -> str | None:
    """Say whether scores are the same for every "candidate", for every "puzzle", or neither."""
    if (scores == scores[:, :1]).all():
        return "candidate"
    # If the puzzles share their target, a perfect solver may well repeat itself.
    return "puzzle" if (scores == scores[0]).all() and np.ptp(puzzles.column("target")) else None


def lopsided(targets: NDArray[Any]) -> bool:
    """Say whether one place holds more of the answers than luck gives it once in 1,000 times."""
    most = np.bincount(targets, minlength=8).max()
    return bool(8 * binom.sf(most - 1, len(targets), 1 / 8) < 1e-3)


def differences(answer: Panel, other: Panel, mesh: bool = False) -> list[bool]:
    """Say in which of `ATTRIBUTES` a candidate's shapes depart from the answer's, and, if they
    have a mesh, then whether that does."""
    other_lines = []
    if mesh:
        other_lines = [answer[-1].Position != other[-1].Position]
        answer, other = answer[:-1], other[:-1]
    found = set()
    for a, b in zip(answer, other, strict=True):
        if len(a.Position) == len(b.Position):
            found |= {n for n in ATTRIBUTES[1:] if sorted(getattr(a, n)) != sorted(getattr(b, n))}
        else:  # more or fewer of the same shapes is a change of Number alone
            found |= {"Number", *(n for n in LOOKS if {*getattr(b, n)} - {*getattr(a, n)})}
    return [name in found for name in ATTRIBUTES] + other_lines

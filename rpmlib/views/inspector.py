"""The inspector: step through puzzles, answer them, and watch trained solvers do the same."""

import base64
import io
import re
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from html import escape
from os import PathLike
from typing import Any

import ipywidgets as widgets
import numpy as np
from IPython.display import display
from torch import nn

from rpmlib.config import IN_MEMORY
from rpmlib.data.collection import Puzzles, as_puzzles
from rpmlib.data.generate import generate
from rpmlib.data.labels import RULE_FILTERS
from rpmlib.data.puzzle import Puzzle
from rpmlib.data.records import NO_TARGET, SPLITS
from rpmlib.experiments.replies import Replies
from rpmlib.experiments.titles import distinct_titles
from rpmlib.models.registry import Model
from rpmlib.puzzles.candidates import VARIANT_TITLES
from rpmlib.puzzles.generator import DATASET_TITLES, MESH_DATASET
from rpmlib.puzzles.words import faults, rules_in_words
from rpmlib.training.evaluation import attention_maps, score
from rpmlib.training.runs import Run, as_run, runs_with_weights
from rpmlib.views.puzzle import choice_in_words, show_puzzle

RunLike = Run | str | PathLike[str]

PER_LAYOUT = 200  # of the generated datasets on offer
_SEARCH_BATCH = 16
# A notebook cannot save a widget, so a still picture stands above it. The live widget hides the
# picture, and the picture hides what Jupyter leaves of a dead widget.
_LIVE = ".rpm-inspector:not(.jupyter-widgets-disconnected)"
_HIDE_STILL = f"""<style>
.jp-OutputArea-child:has(.rpm-still):has(+ .jp-OutputArea-child {_LIVE}) {{ display: none; }}
</style>"""
_STILL = """<div class="rpm-still">
<img src="data:image/png;base64,{png}" width="720" alt="A puzzle">
<p><i>This is a still picture of the inspector. Run this cell to use its controls.</i></p>
<style>
.jp-OutputArea-child:has(.rpm-still) + .jp-OutputArea-child:not(:has({live})) {{ display: none; }}
</style></div>"""


class Inspector(widgets.VBox):  # type: ignore[misc]
    """Show `puzzles` and the four generated datasets.

    `runs` are run folders or `Replies`, or a mapping from names to those or to models. They
    start out selected.
    Without them, the reference runs and your own are on offer. Runs of your own class need it
    again: `model=MyClass` or `model="my_file.py:MyClass"`.
    """

    def __init__(
        self,
        puzzles: Puzzles | Puzzle | None = None,
        runs: RunLike | Iterable[RunLike] | Mapping[str, RunLike | nn.Module] | None = None,
        model: Model | None = None,
    ) -> None:
        self._datasets: dict[str, Callable[[], Puzzles]] = {}
        if puzzles is not None:
            puzzles = as_puzzles(puzzles)
            self._datasets[puzzles.name] = partial(as_puzzles, puzzles)
        for name in (*VARIANT_TITLES, MESH_DATASET):
            title = f"{DATASET_TITLES[name]} (generated)"
            self._datasets[title] = cache(partial(generate, name, PER_LAYOUT))
        self._solvers, self._unnamed = _solvers(
            runs_with_weights() if runs is None else runs, model
        )
        self._busy = False
        self.puzzle: Puzzle | None = None
        self._guess: int | None = None

        names = list(self._solvers)
        has_test = puzzles is None or bool(puzzles.select(split="test"))
        self.dataset = _menu("Dataset", list(self._datasets), 250)
        self.layout_menu = _menu("Layout", ["all"], 150)
        self.split = _menu("Split", ["all", *SPLITS], 140, value="test" if has_test else "all")
        self.rule = _menu("Rule", ["any", *RULE_FILTERS], 290)
        self.previous, self.next = _button("Previous", 90), _button("Next", 90)
        self.position = widgets.BoundedIntText(1, min=1, max=1, description="Go to", **_sized(150))
        self.count = widgets.Label()
        self.answers = [_button(str(i), 36) for i in range(8)]
        self.reveal = widgets.ToggleButton(description="Reveal", layout={"width": "90px"})
        chosen = () if runs is None else tuple(names)
        self.runs = widgets.SelectMultiple(
            options=names,
            value=chosen,
            rows=min(6, max(2, len(names))),
            description="Runs",
            **_sized(900),
        )
        self.errors_of = _menu("Errors of", ["nobody", *names], 900)
        self.attention_of = _menu("Attention", ["nobody", *names], 900)
        self.image = widgets.Image(
            format="png", layout={"width": "100%", "max_width": "900px", "height": "auto"}
        )
        self.message = widgets.HTML()
        self.add_class("rpm-inspector")
        rows = [
            [self.dataset, self.layout_menu, self.split, self.rule],
            [self.runs],
            [self.errors_of],
            [self.attention_of],
            [
                self.previous,
                self.next,
                self.position,
                self.count,
                widgets.Label("Your answer", layout={"margin": "2px 6px 2px 24px"}),
                *self.answers,
                self.reveal,
            ],
        ]
        super().__init__(
            [
                widgets.HTML(_HIDE_STILL, layout={"display": "none"}),
                *(widgets.HBox(row, layout={"flex_flow": "row wrap"}) for row in rows),
                self.image,
                self.message,
            ]
        )

        self.dataset.observe(self._handler(self._open), "value")
        for control in (self.layout_menu, self.split, self.rule):
            control.observe(self._handler(self._filter), "value")
        for control in (self.position, self.errors_of):
            control.observe(self._handler(lambda: self._go(0)), "value")
        for control in (self.reveal, self.runs, self.attention_of):
            control.observe(self._handler(self._draw), "value")
        self.previous.on_click(self._handler(partial(self._go, -1)))
        self.next.on_click(self._handler(partial(self._go, 1)))
        for i, button in enumerate(self.answers):
            button.on_click(self._handler(partial(self._answer, i)))
        self._handler(self._open)(None)

    def _ipython_display_(self) -> None:
        still = _STILL.format(png=base64.b64encode(self.image.value).decode(), live=_LIVE)
        if self.puzzle is None:
            still = re.sub("<img[^>]*>", lambda _: self.message.value, still)
        display({"text/html": still, "text/plain": "The inspector"}, raw=True)
        display(self._repr_mimebundle_() | {"text/plain": ""}, raw=True)

    def _handler(self, action: Callable[[], None]) -> Callable[[Any], None]:
        def handle(_: Any) -> None:
            if self._busy:  # an action has set a control
                return
            self._busy = True
            try:
                action()
            except Exception:  # JupyterLab would show it in its log console alone
                self._say_only(f"<pre>{escape(traceback.format_exc())}</pre>")
                raise
            finally:
                self._busy = False

        return handle

    def _open(self) -> None:
        chosen = self.layout_menu.value
        self.layout_menu.options = ["all", *self._datasets[self.dataset.value]().counts().index]
        self.layout_menu.value = chosen if chosen in self.layout_menu.options else "all"
        self._filter(keep_place=True)  # the generated datasets share their contexts

    def _filter(self, keep_place: bool = False) -> None:
        self._selection = self._datasets[self.dataset.value]().select(
            split=None if self.split.value == "all" else self.split.value,
            layout=self.layout_menu.value,
            rule=None if self.rule.value == "any" else self.rule.value,
        )
        self.position.max = max(1, len(self._selection))
        if not keep_place:
            self.position.value = 1
        self.count.value = f"of {len(self._selection):,}"
        self._go(0)

    def _go(self, step: int) -> None:
        """Move by a step and then, if only errors are wanted, on to the next of them."""
        selection, self.puzzle = self._selection, None
        if not selection:
            no_rules = (
                self.rule.value != "any"
                and not self._datasets[self.dataset.value]().has_rules.any()
            )
            self._say_only(
                "These files do not give their rules."
                if no_rules
                else "No puzzle matches these choices."
            )
            return
        ahead = (self.position.value - 1 + step + (step or 1) * np.arange(len(selection))) % len(
            selection
        )
        index = int(ahead[0]) if self.errors_of.value == "nobody" else self._first_error(ahead)
        if index is None:
            self._say_only(
                escape(f"{self.errors_of.value} solves all {len(selection):,} of these puzzles.")
            )
            return
        self.puzzle, self._guess = selection[index], None
        self.position.value, self.reveal.value = index + 1, False
        self._draw()

    def _first_error(self, indices: Any) -> int | None:
        for start in range(0, len(indices), _SEARCH_BATCH):
            batch = indices[start : start + _SEARCH_BATCH]
            puzzles = self._selection[batch]
            scores = self._score(self.errors_of.value, puzzles)
            wrong = (scores.argmax(axis=1) != puzzles.column("target")) | np.isnan(scores[:, 0])
            if wrong.any():
                return int(batch[wrong][0])
            self.message.value = f"Looking for an error: none in {start + len(batch):,} puzzles."
        return None

    def _score(self, name: str, puzzles: Puzzles) -> Any:
        solver = self._solvers[name]()
        return solver(puzzles) if isinstance(solver, Replies) else score(solver, puzzles)

    def _answer(self, candidate: int) -> None:
        self._guess, self.reveal.value = candidate, True
        self._draw()

    def _draw(self) -> None:
        if self.puzzle is None:
            return
        alone = self._selection[[self.position.value - 1]]
        names = dict.fromkeys([*self.runs.value, self.errors_of.value])
        scores = {name: self._score(name, alone)[0] for name in names if name != "nobody"}
        self.scores = {name: own for name, own in scores.items() if not np.isnan(own[0])}
        lines = [escape(f"{choice_in_words(name, own)}.") for name, own in self.scores.items()]
        unread = [name for name in scores if name not in self.scores]
        lines += [escape(f"{name} has no reply that can be read.") for name in unread]
        attention = None
        if (name := self.attention_of.value) != "nobody":
            if getattr(model := self._solvers[name](), "attention_map", None):
                attention = attention_maps(model, alone)[0]
            else:
                lines.append(escape(f"{name} offers no map of its attention."))
        png = io.BytesIO()
        show_puzzle(self.puzzle, self.reveal.value, self.scores, attention, self._guess, path=png)
        self.image.value, self.image.layout.display = png.getvalue(), None
        if self.reveal.value:
            lines.insert(0, _explanation(self.puzzle, self._guess))
        lines += [escape(_how_to_give(name)) for name in self._unnamed]
        self.message.value = f"<div style='line-height: 1.5'>{'<br>'.join(lines)}</div>"

    def _say_only(self, html: str) -> None:
        self.image.layout.display, self.message.value = "none", html


def _explanation(puzzle: Puzzle, guess: int | None) -> str:
    if puzzle.target == NO_TARGET:
        return "This puzzle's answer is not known."
    verdict = "" if guess is None else "Right. " if guess == puzzle.target else f"Not {guess}. "
    head = f"<b>{verdict}The answer is {puzzle.target}.</b>"
    if (symbols := puzzle.symbols) is None:
        named = ", ".join(f"{r.name} on {r.attribute}" for rules in puzzle.rules for r in rules)
        known = f"The rules are {named}." if named else "These files do not give their rules."
        return f"{head} {known} Without XML, nothing says why each other candidate is wrong."
    wrong = [
        f"<b>{i}</b> breaks {', '.join(faults(symbols, i)) or 'no rule'}"
        for i in range(8)
        if i != puzzle.target
    ]
    lists = (
        "".join(f"<li>{line}</li>" for line in lines) for lines in (rules_in_words(symbols), wrong)
    )
    columns = "".join(
        f"<ul style='flex: 1; margin: 4px 0; padding-left: 20px'>{items}</ul>" for items in lists
    )
    return f"{head}<div style='display: flex; gap: 16px; max-width: 900px'>{columns}</div>"


def _solvers(runs: Any, model: Model | None) -> tuple[dict[str, Callable[[], Any]], list[str]]:
    """Return a loader for each run by name, and the own models that have not been given again."""
    if isinstance(runs, Run | str | PathLike | nn.Module):
        runs = [runs]
    pairs = list(runs.items() if isinstance(runs, Mapping) else ((None, run) for run in runs))
    sources = [s if isinstance(s, nn.Module) else as_run(s) for _, s in pairs]
    opened = [source for source in sources if isinstance(source, Run)]
    titles = dict(zip(opened, distinct_titles(opened), strict=True))
    given_class = getattr(model, "__name__", str(model).rpartition(":")[2])
    loaders: dict[str, Callable[[], Any]] = {}
    missing = []
    for (label, _), run in zip(pairs, sources, strict=True):
        if isinstance(run, nn.Module):
            name, loader = type(run).__name__, partial(lambda module: module, run)
        elif isinstance(run, Replies):
            name, loader = titles[run], partial(lambda replies: replies, run)
        elif run.is_own and run.model_title != given_class:
            missing.append(run.settings["model"])
            continue
        else:
            name, loader = titles[run], partial(run.load_model, model if run.is_own else None)
        name = label or name
        if name in (*loaders, "nobody"):
            name += f" #{len(loaders) + 1}"
        loaders[name] = cache(loader)
    return loaders, list(dict.fromkeys(missing))


def _how_to_give(model: str) -> str:
    if model.startswith(IN_MEMORY):
        name = model.removeprefix(IN_MEMORY)
        return f"For the runs of {name}, give its class again: model={name}."
    return f"For the runs of {model}, name its file again: model={model!r}."


def _sized(pixels: int) -> dict[str, Any]:
    return {
        "layout": {"width": f"{pixels}px", "max_width": "100%"},
        "style": {"description_width": "60px"},
    }


def _menu(label: str, options: list[str], pixels: int, **more: Any) -> widgets.Dropdown:
    return widgets.Dropdown(options=options, description=label, **_sized(pixels), **more)


def _button(label: str, pixels: int) -> widgets.Button:
    return widgets.Button(description=label, layout={"width": f"{pixels}px", "padding": "0"})

"""Show a run: its settings, its learning curves, and its accuracy beside the published figures."""

import textwrap
from dataclasses import asdict
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import nn

from rpmlib import workspace
from rpmlib.data.collection import Puzzles
from rpmlib.experiments.published import published_for
from rpmlib.experiments.titles import distinct_titles
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.puzzles.layouts import LAYOUTS
from rpmlib.training.evaluation import score
from rpmlib.training.hardware import device_name, uses_bf16
from rpmlib.training.runs import Run
from rpmlib.training.spec import RunSpec
from rpmlib.views.puzzle import show_puzzles
from rpmlib.views.style import BLUE, DARK, ORANGE, PALETTE, error_bars, mark_chance, new_figure

_COLUMNS = ["all", *(layout.short for layout in LAYOUTS.values())]
_PROTOCOLS = {
    "HCV-ARR": "from answers alone for up to 200 epochs of 42,000 puzzles",
    "ViTCN": "from answers alone on 42,000 puzzles until its validation loss stopped falling",
    "WReN": "with rule labels and without position tags, at length on 42,000 puzzles",
}
_USUAL_PROTOCOL = "at length on 42,000 puzzles"
_SUPERVISION = {
    "answers": "from answers alone",
    "rules": "with each puzzle's rules as extra labels",
    "attributes": "with each puzzle's rules and each entity's attributes as extra labels",
}


def describe_job(job: RunSpec) -> str:
    """Say in a few lines what is about to run, and where."""
    s, counts = job.settings, job.puzzles.counts().sum()
    counts["train"] = len(job.train)
    origin = f"generated with seed {s.data_seed}" if s.per_layout else "given by you"
    origin += "; training draws fresh puzzles in place of the train split" * s.fresh
    precision = "bf16" if uses_bf16(s.precision, job.device) else "fp32"
    usual = asdict(job.code.cls.Config()) if job.code.base else {}
    options = [f"{k}={v}" for k, v in s.options.items() if k not in usual or usual[k] != v]
    facts = {
        "model": f"{s.model}, preset {s.preset}, seed {s.seed}",
        "options": ", ".join(options) or "the defaults",
        "data": f"{job.puzzles.name} ({origin}), layouts {s.layouts}: "
        + ", ".join(f"{count:,} {split}" for split, count in counts.items()),
        "supervision": f"{s.supervision}: trained {_SUPERVISION[s.supervision]}"
        + ", and blind to the context" * s.blind,
        "schedule": f"{job.steps:,} steps of {s.batch_size} puzzles, "
        f"{s.optimizer} at {s.lr:g} ({s.schedule}), loss {s.loss}",
        "start": str(job.init or ""),
        "frozen": s.freeze,
        "augment": s.augment,
        "device": f"{s.devices} × {s.device} ({device_name(job.device)}), {precision}",
        "folder": workspace.shown(job.folder),
    }
    return "\n".join(
        textwrap.fill(
            text,
            100,
            initial_indent=f"{name:13}",
            subsequent_indent=" " * 13,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for name, text in facts.items()
        if text
    )


def plot_learning(run: Run) -> Figure:
    log = run.log
    val = log.dropna(subset="val_accuracy")
    figure, (losses, accuracy) = new_figure(10, 3.4, 1, 2)
    losses.plot(log["step"], log["loss"], color=BLUE, label="answers, training")
    losses.plot(val["step"], val["val_loss"], "o-", color=ORANGE, ms=4, label="answers, validation")
    others = log.filter(like="_loss").drop(columns="val_loss").dropna(axis=1, how="all")
    for (name, values), color in zip(others.items(), cycle(PALETTE[2:])):
        losses.plot(log["step"], values, ":", color=color, label=f"{name[:-5]}, training")
    losses.set(xlabel="step", ylabel="loss", ylim=(0, None))
    accuracy.plot(log["step"], log["accuracy"], color=BLUE, label="training")
    accuracy.plot(val["step"], val["val_accuracy"], "o-", color=ORANGE, ms=4, label="validation")
    best = val[val["step"] == run.metrics["best_step"]]
    accuracy.plot(
        best["step"], best["val_accuracy"], "o", ms=11, mfc="none", color=DARK, label="weights kept"
    )
    mark_chance(accuracy)
    accuracy.set(xlabel="step", ylabel="accuracy (%)")
    losses.legend()
    accuracy.legend(ncols=2)
    return figure


def plot_by_minutes(*runs: Run) -> Figure:
    """Draw validation accuracy against training time. Only runs on like hardware compare."""
    figure, axes = new_figure(10, 3.8)
    for run, title in zip(runs, distinct_titles(runs), strict=True):
        val = run.log.dropna(subset="val_accuracy")
        axes.plot(val["seconds"] / 60, val["val_accuracy"], "o-", ms=4, label=title)
    mark_chance(axes)
    axes.set(xlabel="minutes of training", ylabel="validation accuracy (%)", xlim=(0, None))
    for text in axes.legend(loc="lower right", bbox_to_anchor=(1, 0.13)).get_texts():
        text.set_parse_math(False)
    return figure


def papers_rows(run: Run) -> pd.DataFrame:
    """Return the published rows that belong beside a run, with their sources as labels."""
    rows = published_for(run)
    labels = [
        f"published: {row.Index} on {row.dataset} ({row.source})" for row in rows.itertuples()
    ]
    return rows[_COLUMNS].set_axis(labels)


def comparison(*runs: Run) -> pd.DataFrame:
    """Return the runs' test accuracy by layout, and the papers' rows beneath."""
    labels = [f"measured: {title}" for title in distinct_titles(runs)]
    ours = pd.DataFrame([run.accuracy["accuracy"] for run in runs], index=labels)
    theirs = pd.concat(map(papers_rows, runs))
    table = pd.concat([ours.round(1), theirs[~theirs.index.duplicated()]])
    return table[list(dict.fromkeys([*_COLUMNS, *table.columns]))]


def conditions(run: Run) -> str:
    """Say how this run's conditions differ from the paper's."""
    metrics, paper = run.metrics, run.model_title
    opening = (
        "No figure is published for this design on this dataset. This run"
        if papers_rows(run).empty
        else f"The paper trained a full-size {paper} {_PROTOCOLS.get(paper, _USUAL_PROTOCOL)}, "
        "whereas this run"
    )
    where = " and ".join(dict.fromkeys(e["hardware"] for e in metrics["environments"]))
    layouts = (
        ""
        if run.settings["layouts"] == "all"
        else f" (layouts {', '.join(run.accuracy.index[:-1])})"
    )
    blind = " and blind to the context" * run.settings.get("blind", False)
    count, seen = metrics["train_puzzles"], metrics["puzzles_seen"]
    return (
        f"{opening} trained {metrics['parameters'] / 1e6:.2g} million parameters "
        f"{_SUPERVISION[metrics['supervision']]}{blind}, "
        f"for {seen / count:.1f} epochs of {count:,} "
        f"{run.dataset_title} puzzles{layouts}, "
        f"in {metrics['train_seconds'] / 60:.1f} minutes on {where}."
    )


def plot_accuracy(run: Run) -> Figure:
    table, theirs = run.accuracy, papers_rows(run)
    figure, axes = new_figure(10, 3.8)
    errors = error_bars(table)
    bars = axes.bar(
        table.index,
        table["accuracy"],
        0.6,
        yerr=errors,
        capsize=4,
        color=BLUE,
        error_kw={"ecolor": DARK, "linewidth": 1},
        label="measured, with 95% interval",
    )
    for bar, value in zip(bars, table["accuracy"].round(1), strict=True):
        axes.text(
            bar.get_center()[0],
            2,
            f"{value:.1f}",
            ha="center",
            color="white" if value > 8 else DARK,
            weight="bold",
        )
    if len(theirs) and run.settings["dataset"] in DATASET_TITLES:
        row = theirs.iloc[0].reindex(table.index)
        if len(table) < len(_COLUMNS):
            row["all"] = np.nan  # the paper's is over all seven
        axes.plot(table.index, row, "D", color=ORANGE, label=theirs.index[0])
    mark_chance(axes)
    axes.set(xlabel="layout", ylabel="test accuracy (%)")
    axes.set_title(f"{run.title}: {table['count']['all']:,} test puzzles", parse_math=False)
    axes.grid(axis="x", visible=False)
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def show_examples(
    run: Run, model: nn.Module, test: Puzzles, solved: bool, count: int = 4
) -> Figure | None:
    """Draw some test puzzles that the run solved, or failed, from all over the test split."""
    test = test.spread(len(run.predictions))  # as `test_puzzles` did
    chosen = test[(run.predictions["correct"] == solved).to_numpy()].spread(count)
    if not chosen:
        print(f"This run {'solved' if solved else 'failed'} no test puzzle.")
        return None
    return show_puzzles(chosen, scores=[{run.model_title: own} for own in score(model, chosen)])

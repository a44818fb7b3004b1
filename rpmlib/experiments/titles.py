"""Name several runs so that a table or legend tells them apart."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rpmlib import workspace
from rpmlib.data.records import short_hash
from rpmlib.training.identity import code_identity
from rpmlib.training.runs import METRICS, Run
from rpmlib.training.settings import Settings

Facts = dict[str, Any]


def distinct_titles(runs: Sequence[Run]) -> list[str]:
    """Return each run's title. Runs that share one also get the settings in which they differ,
    and one that has not finished gets its state."""
    facts, titles = [facts_of(run) for run in runs], []
    for run, own in zip(runs, facts, strict=True):
        alike = [facts[i] for i, other in enumerate(runs) if other.title == run.title]
        title = ", ".join([run.title, *spelled_out(own, varying(alike))])
        titles.append(title if run.finished else f"{_state_in_words(run)} {title}")
    return [
        f"{title}, in {workspace.shown(run.folder)}" if titles.count(title) > 1 else title
        for run, title in zip(runs, titles, strict=True)
    ]


def varying(group: Sequence[Facts]) -> set[str]:
    """Name the facts that these runs do not all share."""
    names = set().union(*group)
    return {name for name in names if any(own.get(name) != group[0].get(name) for own in group)}


def spelled_out(own: Facts, names: set[str]) -> list[str]:
    return [f"{name}={value}" for name, value in own.items() if name in names]


def _state_in_words(run: Run) -> str:
    step = run.metrics["steps"] if (run.folder / METRICS).exists() else 0
    return f"[{run.state} at step {step:,}]"


def facts_of(run: Run) -> Facts:
    """Return a run's settings and options side by side, with a short hash of its code."""
    settings = asdict(Settings()) | run.settings  # an older run lacks the newer settings
    options = settings.pop("options")
    code = " ".join([*code_identity(run.record), *run.record.get("augment_code", [])])
    settings["code"] = f"{short_hash(code.encode()):x}"[:6] if code else "released"
    return settings | {f"options.{k}" if k in settings else k: v for k, v in options.items()}

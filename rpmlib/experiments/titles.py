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
        title = ", ".join([run.title, *differing(own, alike)])
        titles.append(title if run.finished else f"{_state_in_words(run)} {title}")
    return [
        f"{title}, in {workspace.shown(run.folder)}" if titles.count(title) > 1 else title
        for run, title in zip(runs, titles, strict=True)
    ]


def differing(own: Facts, others: Sequence[Facts], ignored: Sequence[str] = ()) -> list[str]:
    """Return `name=value` for each of a run's facts that some of the others do not share."""
    apart = [name for name in own if any(other.get(name) != own[name] for other in others)]
    return [f"{name}={own[name]}" for name in apart if name not in ignored]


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

"""Name several runs so that a table or legend tells them apart."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rpmlib import workspace
from rpmlib.data.records import short_hash
from rpmlib.training.runs import Run
from rpmlib.training.settings import Settings


def distinct_titles(runs: Sequence[Run]) -> list[str]:
    """Return each run's title. Runs that share one also get the settings in which they differ."""
    facts, titles = [_facts(run) for run in runs], []
    for run, own in zip(runs, facts, strict=True):
        alike = [
            theirs for other, theirs in zip(runs, facts, strict=True) if other.title == run.title
        ]
        apart = [name for name in own if any(theirs.get(name) != own[name] for theirs in alike)]
        titles.append(", ".join([run.title, *(f"{name}={own[name]}" for name in apart)]))
    return [
        f"{title}, in {workspace.shown(run.folder)}" if titles.count(title) > 1 else title
        for run, title in zip(runs, titles, strict=True)
    ]


def _facts(run: Run) -> dict[str, Any]:
    settings = asdict(Settings()) | run.settings  # an older run lacks the newer settings
    options = settings.pop("options")
    digests = sorted(run.record.get("model_code", {}).values())
    code = " ".join(digests) or run.record.get("model_source")
    settings["code"] = f"{short_hash(code.encode()):x}"[:6] if code else "released"
    return settings | {f"options.{k}" if k in settings else k: v for k, v in options.items()}

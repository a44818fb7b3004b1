"""The sweeps of notebooks 04 and 05: open the reference results, or train as the reader asks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rpmlib.config import as_list, check_names, convert, unset
from rpmlib.experiments.plan import RUN_KEYS
from rpmlib.experiments.results import Results, reference_results
from rpmlib.experiments.sweep import Sweep
from rpmlib.experiments.tables import WRITERS

ABLATIONS = ("table1", "table2", "attention", "contrast", "vitcn")
_HOW = ("workers", "minutes", "slurm")
_SHARED = ("rerun", "export", *_HOW, "seeds", *RUN_KEYS)
ABLATION_PARAMETERS, BENCHMARK_PARAMETERS = (*_SHARED, "sweeps"), (*_SHARED, "only")


def ablations(rerun: Any, sweeps: Any, export: Any, **given: Any) -> dict[str, Results]:
    """Return each sweep's reference results or, if asked or given a setting, train them here."""
    check_names(names := as_list(sweeps), ABLATIONS, "sweep")
    changes, how = _split(given)
    training = convert(rerun, bool, "parameter rerun") or changes or how
    planned = {name: Sweep(name, **changes) for name in names if training}
    results = {n: planned[n].run(**how) if n in planned else _reference(n) for n in ABLATIONS}
    for name, found in results.items():
        _export(found, export, name)
    return results


def benchmark(
    rerun: Any, export: Any, model: Any, options: Any, only: Any, **given: Any
) -> Results:
    """Return the reference results, with `model` trained beside them, or train the whole sweep."""
    changes, how = _split(given)
    rows, only = {}, as_list(only)
    if not unset(model):
        name = getattr(model, "__name__", str(model).rpartition(":")[2])
        rows[f"{name} (yours)"] = {"model": model, "options": options}
    elif not unset(options):
        raise ValueError("options are those of your model; give model too")
    if convert(rerun, bool, "parameter rerun") or changes or only or (how and not rows):
        results = Sweep("benchmark", rows=rows, only=only and [*only, *rows], **changes).run(**how)
    else:
        results = _reference("benchmark")
        if rows:
            own = Sweep("benchmark", rows=rows, only=list(rows), preset="cpu", device="cpu")
            results |= own.run(**how)
    _export(results, export, "benchmark")
    return results


def is_reference(results: Results) -> bool:
    """Say whether these are the results that come with rpmlib, which the notebooks describe."""
    return results.title.endswith(" (reference results)")


def _reference(name: str) -> Results:
    results = reference_results(name)
    results.title += " (reference results)"
    return results


def _split(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sort a notebook's parameters into changes to a sweep, and arguments of its `run`."""
    changes = {name: v for name, v in given.items() if name not in _HOW and v is not None}
    return changes, {name: v for name, v in given.items() if name in _HOW and not unset(v)}


def _export(results: Results, folder: Any, name: str) -> None:
    for suffix in () if unset(folder) else WRITERS:
        results.export(Path(folder, name + suffix))
        results.export(Path(folder, f"{name}_layouts{suffix}"), layouts=True)

"""Read a sweep's file, and list its rows. docs/sweeps.md describes the format."""

import dataclasses
import errno
import math
import reprlib
from collections import Counter
from collections.abc import Mapping
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from pydantic.dataclasses import dataclass

from rpmlib import workspace
from rpmlib.config import CHECKED, as_list, as_mapping, check_names, convert, fill, read_yaml
from rpmlib.experiments.published import design, name_for_dataset, names_for_design
from rpmlib.experiments.search import Search
from rpmlib.experiments.timing import cost_of
from rpmlib.models.registry import MODELS, model_code
from rpmlib.training.building import checked_options
from rpmlib.training.presets import overlaid, preset_name, preset_names
from rpmlib.training.settings import SETTING_NAMES, Seed, Settings

MAX_RUNS = 1_000
RUN_KEYS = tuple(name for name in SETTING_NAMES if name != "seed")
_PRESET_KEYS = ("budget", "search", *RUN_KEYS)
OWN_KEYS = {
    "title": "The heading of the table.",
    "seeds": "Each row is trained once with each of these, as in 0,1,2.",
    "rows": "Named variants to add, as a mapping from labels to parameters.",
    "only": "The names of the rows to keep.",
    "grid": "Lists of values, which are crossed with each other and with the rows.",
    "presets": "Parameters that hold only under one preset.",
    "budget": "Declares that rows of different lengths belong in one ranking.",
    "search": "The rates that each row tries first, as in '{lr: [1e-3, 4e-3]}'.",
}
SWEEP_KEYS = (*OWN_KEYS, *RUN_KEYS)
_ROW_KEYS = ("published", "presets", *RUN_KEYS)
_LENGTHS = {"steps", "epochs", "patience"}
_Steps = Annotated[int, Field(gt=0, le=10**9)]


@dataclass(frozen=True, config=CHECKED)
class Budget:
    """Declares that rows of different lengths belong in one ranking."""

    means: str
    steps: dict[str, _Steps] = dataclasses.field(default_factory=dict)  # of equal time


class Row(NamedTuple):
    label: str
    saved_label: str  # it also names the keys of the file's grid that a flag has fixed
    parameters: dict[str, Any]  # all but the seed
    published: str | None  # a name in `published_by_name`
    search: Search | None
    budget: str | None  # in words
    timed_against: dict[str, Any] | None  # a run whose time sets this row's steps


class Plan(NamedTuple):
    title: str
    preset: str
    seeds: list[int]
    rows: list[Row]


def sweep_file(sweep: str | PathLike[str]) -> Path:
    """Return the file at that path or, for a bare name, the one in params/sweeps."""
    for path in (workspace.locate(sweep), workspace.shipped(f"params/sweeps/{sweep}.yaml")):
        if path.is_file():
            return path
    names = sorted(path.stem for path in workspace.shipped("params/sweeps").glob("*.yaml"))
    raise FileNotFoundError(
        errno.ENOENT, f"no such sweep; give a YAML file, or one of {', '.join(names)}", str(sweep)
    )


def read_plan(file: Path | None, changes: Mapping[str, Any]) -> Plan:
    """A setting comes from the row or grid, else `changes`, else `presets`, else the top level."""
    check_names(changes, SWEEP_KEYS, "parameter")
    content, name = (read_yaml(file), file.stem) if file else ({}, "sweep")
    try:
        check_names(content, SWEEP_KEYS, "key")
        return _plan(content, {k: v for k, v in changes.items() if v is not None}, name)
    except ValueError as error:
        raise ValueError(f"{file or name}: {error}") from None


def _plan(content: dict[str, Any], changes: dict[str, Any], name: str) -> Plan:
    asked = content | changes
    preset = preset_name(str(asked.get("preset") or "auto"))
    filed_presets, new_presets = (
        _sections(side.get("presets"), "presets", _PRESET_KEYS) for side in (content, changes)
    )
    check_names(by_preset := filed_presets | new_presets, preset_names(), "preset")
    shared = _layered(content, by_preset.get(preset, {}), changes, {"preset": preset})
    keys = content | by_preset.get(preset, {}) | changes
    search, budget = _section(Search, keys, "search"), _section(Budget, keys, "budget")

    filed_rows, new_rows = (_rows(side.get("rows"), preset) for side in (content, changes))
    named = filed_rows | new_rows
    timed = {}  # the runs for which the budget's steps were measured
    for label, steps in budget.steps.items() if budget else ():
        check_names([label], named, "row in the budget's steps,")
        layers = content, filed_presets.get(preset, {}), {"preset": preset}
        timed[label] = _layered(*layers, (new_rows | filed_rows)[label], {"steps": steps})
    check_names(only := as_list(asked.get("only")), named, "row")
    named = {label: own for label, own in named.items() if label in only or not only}

    grid, seeds = _grid(content, changes), _seeds(asked.get("seeds", [0]))
    each = len(seeds) + (len(search.lr) if search else 0)
    if (count := each * (len(named) or 1) * math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise ValueError(f"{count:,} runs are more than the limit of {MAX_RUNS:,}")

    rows = []
    flags = {key: changes.get(key) for key in as_mapping(content.get("grid"), "grid")}
    for values, (label, own) in product(product(*grid.values()), (named or {"": {}}).items()):
        point = dict(zip(grid, values, strict=True))
        parameters = _at_point(shared, label, own, point)
        fixed = {*own, *grid, *changes}
        means, timed_against = budget.means if budget and not fixed & _LENGTHS else None, None
        if means and label in timed and cost_of(timed[label]) == cost_of(parameters):
            parameters = overlaid(parameters, {"steps": timed[label]["steps"]})
        elif means and timed:
            timed_against = next(iter(timed.values()))
        dataset = str(parameters.get("dataset", Settings.dataset))
        if paper := name_for_dataset(as_list(own.get("published")), dataset):
            written = (
                shared if label in new_rows else _layered(content, filed_presets.get(preset, {}))
            )
            if (actual := _design(parameters)) != _design(_layered(written, own)):
                paper = name_for_dataset(names_for_design(actual), dataset)
        searched = None if "lr" in fixed else search
        shown, saved = (_label(label, at) or name for at in (point, flags | point))
        rows.append(Row(shown, saved, parameters, paper, searched, means, timed_against))
    label, count = Counter(row.label for row in rows).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} rows would be named {label!r}; give each row and value once")
    return Plan(str(asked.get("title") or name), preset, seeds, rows)


def _rows(value: Any, preset: str) -> dict[str, dict[str, Any]]:
    """Return each row's values, with those that it has under this preset."""
    rows = _sections(value, "rows", _ROW_KEYS)
    for label, own in rows.items():
        by_preset = _sections(own.pop("presets", None), f"rows: {label}: presets", RUN_KEYS)
        check_names(by_preset, preset_names(), "preset")
        if preset in by_preset:
            rows[label] = overlaid(own, by_preset[preset])
    return rows


def _design(parameters: Mapping[str, Any]) -> str:
    """A row's `published` holds only until a flag or the grid changes this."""
    model = str(parameters.get("model", Settings.model))
    if model not in MODELS:
        return model
    return design(model, checked_options(model_code(model), parameters["options"]))


def _layered(*layers: Mapping[str, Any]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for layer in layers:
        parameters = overlaid(parameters, {k: v for k, v in layer.items() if k in RUN_KEYS})
    return parameters


def _at_point(
    shared: dict[str, Any], label: str, own: dict[str, Any], point: dict[str, Any]
) -> dict[str, Any]:
    """Return a row's parameters at one point of the grid."""
    layers = [shared, own]
    for key, value in point.items():
        option = key.removeprefix("options.")
        if key in own or option in as_mapping(own.get("options"), "options"):
            raise ValueError(f"both the grid and the row {label!r} set {key}")
        layers.append({key: value} if key == option else {"options": {option: value}})
    if ":" in str((parameters := _layered(*layers)).get("device")):
        raise ValueError("a sweep shares out the GPUs; choose them with CUDA_VISIBLE_DEVICES")
    return parameters


def _label(row: str, point: dict[str, Any]) -> str:
    words = [f"{k.removeprefix('options.')}={getattr(v, '__name__', v)}" for k, v in point.items()]
    return ", ".join(filter(None, [row, *words]))


def _grid(content: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    grid = {k: v for k, v in as_mapping(content.get("grid"), "grid").items() if k not in changes}
    grid |= as_mapping(changes.get("grid"), "grid")
    for key, values in grid.items():
        if not key.startswith("options."):
            check_names([key], [*RUN_KEYS, "options.NAME"], "key of the grid")
        if not isinstance(values, list | tuple) or not values:
            raise ValueError(f"grid {key} is {values!r}; expected a list such as [a, b]")
    return grid


def _section(cls: type, keys: Mapping[str, Any], what: str) -> Any:
    values = as_mapping(keys.get(what), what)
    return fill(cls, values, f"{what} key") if values else None


def _sections(value: Any, what: str, keys: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    sections = {str(k): as_mapping(v, f"{what}: {k}") for k, v in as_mapping(value, what).items()}
    for name, section in sections.items():
        check_names(section, keys, f"key under {name!r},")
    return sections


def _seeds(value: Any) -> list[int]:
    try:
        listed = as_list(value)
    except ValueError as error:
        raise ValueError(f"seeds: {error}") from None
    seeds: list[int] = convert(listed, Annotated[list[Seed], Field(min_length=1)], "seeds, item")
    if len(set(seeds)) < len(seeds):
        raise ValueError(
            f"seeds {reprlib.repr(seeds)} repeat; a repeated run says nothing about their spread"
        )
    return seeds

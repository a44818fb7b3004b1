"""Read a sweep's file, and list its rows. docs/sweeps.md describes the format."""

import errno
import math
from collections.abc import Mapping
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from rpmlib import workspace
from rpmlib.training.published import published_by_name
from rpmlib.training.settings import SETTING_NAMES, Seed, overlaid, preset_name, preset_names
from rpmlib.training.values import as_mapping, check_names, convert, read_yaml

MAX_RUNS = 1_000
RUN_KEYS = tuple(name for name in SETTING_NAMES if name != "seed")
SWEEP_KEYS = ("title", "seeds", "rows", "grid", "presets", *RUN_KEYS)
_ROW_KEYS = ("published", *RUN_KEYS)


class Row(NamedTuple):
    label: str
    parameters: dict[str, Any]  # all but the seed
    published: str | None  # a name in `published_by_name`


class Plan(NamedTuple):
    title: str
    preset: str
    preset_is_named: bool  # and not left to auto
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


def read_plan(file: Path, changes: Mapping[str, Any]) -> Plan:
    """A setting comes from the row or grid, else `changes`, else `presets`, else the top level."""
    check_names(changes, SWEEP_KEYS, "parameter")
    if not (content := read_yaml(file)):
        raise ValueError(f"{file} is empty")
    try:
        check_names(content, SWEEP_KEYS, "key")
        return _plan(content, {k: v for k, v in changes.items() if v is not None}, file.stem)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _plan(content: dict[str, Any], changes: dict[str, Any], name: str) -> Plan:
    asked = content | changes
    wanted = str(asked.get("preset") or "auto")
    preset = preset_name(wanted, str(asked.get("device", "auto")))
    by_preset = _sections(content.get("presets"), "presets", RUN_KEYS)
    by_preset |= _sections(changes.get("presets"), "presets", RUN_KEYS)
    check_names(by_preset, preset_names(), "preset")
    shared: dict[str, Any] = {}
    for layer in (content, by_preset.get(preset, {}), changes, {"preset": preset}):
        shared = overlaid(shared, {k: v for k, v in layer.items() if k in RUN_KEYS})

    named = _sections(content.get("rows"), "rows", _ROW_KEYS)
    named |= _sections(changes.get("rows"), "rows", _ROW_KEYS)
    grid = {k: v for k, v in as_mapping(content.get("grid"), "grid").items() if k not in changes}
    grid |= as_mapping(changes.get("grid"), "grid")
    for key, values in grid.items():
        if not key.startswith("options."):
            check_names([key], [*RUN_KEYS, "options.NAME"], "key of the grid")
        if not isinstance(values, list | tuple) or not values:
            raise ValueError(f"grid {key} is {values!r}; expected a list such as [a, b]")
    seeds = _seeds(asked.get("seeds", [0]))
    if (count := len(seeds) * (len(named) or 1) * math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise ValueError(f"{count:,} runs are more than the limit of {MAX_RUNS:,}")

    rows = []
    for point, (label, own) in product(product(*grid.values()), (named or {"": {}}).items()):
        if paper := own.get("published"):
            check_names([paper], published_by_name().index.unique(), "published row")
        parameters = overlaid(shared, {k: v for k, v in own.items() if k in RUN_KEYS})
        words = [label]
        for key, value in zip(grid, point, strict=True):
            option = key.removeprefix("options.")
            if key in own or option in as_mapping(own.get("options"), "options"):
                raise ValueError(f"both the grid and the row {label!r} set {key}")
            change = {key: value} if key == option else {"options": {option: value}}
            parameters = overlaid(parameters, change)
            words.append(f"{option}={value}")
        if ":" in str(parameters.get("device")):
            raise ValueError("a sweep shares out the GPUs; choose them with CUDA_VISIBLE_DEVICES")
        rows.append(Row(", ".join(filter(None, words)) or name, parameters, paper or None))
    return Plan(str(asked.get("title") or name), preset, wanted != "auto", seeds, rows)


def _sections(value: Any, what: str, keys: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    sections = {str(k): as_mapping(v, f"{what}: {k}") for k, v in as_mapping(value, what).items()}
    for name, section in sections.items():
        check_names(section, keys, f"key under {name!r},")
    return sections


def _seeds(value: Any) -> list[int]:
    """Accept [0, 1, 2], its text, or 0,1,2."""
    if isinstance(value, str | int):
        value = [word.strip() for word in str(value).strip("[]").split(",")]
    seeds: list[int] = convert(value, Annotated[list[Seed], Field(min_length=1)], "seeds, item")
    if len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds {seeds} repeat; a repeated run says nothing about their spread")
    return seeds

"""Read the presets in params/presets, and lay one set of values over another."""

import os
from collections.abc import Mapping
from typing import Any

from rpmlib import workspace
from rpmlib.config import as_mapping, check_names, fill, read_yaml
from rpmlib.models.registry import MODELS
from rpmlib.training.settings import Settings


def preset_name(preset: str) -> str:
    """`auto` is the `cpu` preset on a GPU too: it fits any card, and only ends sooner there."""
    return preset if preset != "auto" else os.environ.get("RPMLIB_PRESET") or "cpu"


def preset_names() -> list[str]:
    paths = sorted(workspace.shipped("params/presets").glob("*.yaml"))
    return list(dict.fromkeys(name for path in paths for name in read_yaml(path)))


def preset_values(built_in: str | None, preset: str) -> dict[str, Any]:
    """Return a preset's section of common.yaml, overlaid with that of a built-in model's file."""
    names = ["common", built_in] if built_in else ["common"]
    paths = [workspace.shipped(f"params/presets/{name}.yaml") for name in names]
    files = {path: read_yaml(path) for path in paths}
    known = dict.fromkeys(["auto", *(name for sections in files.values() for name in sections)])
    check_names([preset], known, "preset")
    values: dict[str, Any] = {}
    for path, sections in files.items():
        try:
            if preset in files[paths[0]]:  # a model's file must not forget a common preset
                check_names([preset], sections, "preset")
            values = overlaid(values, as_mapping(sections.get(preset), preset))
            fill(Settings, values, "setting")
            if built_in:
                fill(MODELS[built_in].Config, values["options"], "option")
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    return values


def with_preset(built_in: str | None, preset: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Lay a user's values over a preset's, less the options that theirs leave without a use."""
    values = preset_values(built_in, preset)
    if built_in and hasattr(config := MODELS[built_in].Config, "unused_options"):
        for name in config.unused_options(as_mapping(given.get("options"), "options")):
            values["options"].pop(name, None)
    return overlaid(values, given)


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply changes. Options merge one by one, and a new length replaces both of the old ones."""
    values = dict(base)
    if "epochs" in changes or "steps" in changes:
        values |= {"epochs": None, "steps": None}
    old, new = (as_mapping(side.get("options"), "options") for side in (base, changes))
    return values | dict(changes) | {"options": old | new}

"""The settings of a run: a preset from params/presets, then the user's own values."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from rpmlib import workspace
from rpmlib.data.generate import MAX_PER_LAYOUT
from rpmlib.models.blocks import CHECKED, Rate
from rpmlib.models.registry import MODELS
from rpmlib.training.values import as_mapping, check_names, fill, read_yaml

Seed = Annotated[int, Field(ge=0, lt=2**63)]


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """docs/training.md explains each. Saved runs are compared through this class, so a new
    setting's default must be what runs did before it existed."""

    model: str = "hcv_arr"
    dataset: str = "iraven"
    preset: str = "cpu"
    layouts: str = "all"
    supervision: Literal["answers", "rules", "attributes"] = "answers"
    seed: Seed = 0
    data_seed: Seed = 0
    per_layout: Annotated[int, Field(ge=10, le=MAX_PER_LAYOUT)] | None = None
    fresh: bool = False
    blind: bool = False
    options: dict[str, Any] = dataclasses.field(default_factory=dict)

    epochs: PositiveFloat | None = None
    steps: PositiveInt | None = None
    batch_size: Annotated[int, Field(ge=2)] = 32  # batch norm needs two
    optimizer: Literal["adam", "adamw", "radam", "sgd", "muon"] = "adamw"
    lr: PositiveFloat = 1e-3
    momentum: Rate = 0.9  # SGD's, or the first beta of Adam and its kin
    beta2: Rate = 0.999
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["constant", "trapezoid", "halving"] = "constant"
    halve_every: PositiveFloat = 20.0
    halve_to: Annotated[float, Field(gt=0, le=1)] = 0.5
    loss: Literal["ce", "bce", "own"] = "ce"
    rule_weight: NonNegativeFloat = 4.0
    attribute_weight: NonNegativeFloat = 4.0
    swap_rows: bool = False
    shuffle_candidates: bool = False

    val_every: PositiveInt | None = None
    val_puzzles: PositiveInt | None = None
    test_puzzles: PositiveInt | None = None
    monitor: Literal["accuracy", "loss"] = "accuracy"
    patience: PositiveInt | None = None

    device: str = "auto"
    devices: PositiveInt = 1
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    compile: bool | None = None


SETTING_NAMES = tuple(field.name for field in dataclasses.fields(Settings))


def preset_name(preset: str, device: str = "auto") -> str:
    if preset != "auto":
        return preset
    on_gpu = device != "cpu" and torch.cuda.is_available()
    return os.environ.get("RPMLIB_PRESET") or ("gpu" if on_gpu else "cpu")


def preset_names() -> list[str]:
    paths = sorted(workspace.shipped("params/presets").glob("*.yaml"))
    return list(dict.fromkeys(name for path in paths for name in read_yaml(path)))


def preset_values(model: str, preset: str) -> dict[str, Any]:
    """Return a preset's section of common.yaml, overlaid with that of the model's own file."""
    files = ["common", model] if model in MODELS else ["common"]
    paths = [workspace.shipped(f"params/presets/{name}.yaml") for name in files]
    sections = [read_yaml(path) for path in paths]
    check_names(
        [preset], dict.fromkeys(["auto", *(name for found in sections for name in found)]), "preset"
    )
    values: dict[str, Any] = {}
    for path, found in zip(paths, sections, strict=True):
        try:
            check_names([preset] if preset in sections[0] else [], found, "preset")
            section = as_mapping(found.get(preset), preset)
            values = overlaid(values, section)
            fill(Settings, values, "setting")
            if model in MODELS:
                fill(MODELS[model].Config, values["options"], "option")
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    return values


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply changes. Options merge one by one, and a new length replaces both of the old ones."""
    values = dict(base)
    if "epochs" in changes or "steps" in changes:
        values |= {"epochs": None, "steps": None}
    options = as_mapping(base.get("options"), "options") | as_mapping(
        changes.get("options"), "options"
    )
    return values | dict(changes) | {"options": options}

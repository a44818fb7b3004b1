"""The settings of a run: a preset from params/presets, then the user's own values."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from rpmlib import workspace
from rpmlib.data.generate import MAX_PER_LAYOUT
from rpmlib.models.blocks import CHECKED, Rate
from rpmlib.models.registry import MODELS
from rpmlib.training.values import as_mapping, check_names, fill, read_yaml

Seed = Annotated[int, Field(ge=0, lt=2**63)]
# The upper limits are far beyond any real run, and refuse a slip of the finger at once.
Count = Annotated[int, Field(gt=0, le=10**9)]
BatchSize = Annotated[int, Field(ge=2, le=16_384)]  # batch norm needs two
Positive = Annotated[float, Field(gt=0, le=10**6)]
Weight = Annotated[float, Field(ge=0, le=10**6)]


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

    epochs: Positive | None = None
    steps: Count | None = None
    batch_size: BatchSize = 32
    micro_batch: BatchSize | None = None
    optimizer: Literal["adam", "adamw", "radam", "sgd", "muon", "soap"] = "adamw"
    lr: Positive = 1e-3
    momentum: Rate = 0.9  # SGD's, or the first beta of Adam and its kin
    beta2: Rate = 0.999
    weight_decay: Weight = 0.0
    schedule: Literal["constant", "trapezoid", "halving"] = "constant"
    halve_every: Annotated[float, Field(ge=1e-6, le=10**6)] = 20.0
    halve_to: Annotated[float, Field(gt=0, le=1)] = 0.5
    loss: Literal["ce", "bce", "own"] = "ce"
    rule_weight: Weight = 4.0
    attribute_weight: Weight = 4.0
    row_weight: Weight = 0.0
    swap_rows: bool = False
    shuffle_candidates: bool = False

    val_every: Count | None = None
    val_puzzles: Count | None = None
    test_puzzles: Count | None = None
    monitor: Literal["accuracy", "loss"] = "accuracy"
    patience: Count | None = None

    device: str = "auto"
    devices: Annotated[int, Field(gt=0, le=1024)] = 1
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    compile: bool | None = None


SETTING_NAMES = tuple(field.name for field in dataclasses.fields(Settings))


def preset_name(preset: str) -> str:
    """`auto` is the `cpu` preset on a GPU too: it fits any card, and only ends sooner there."""
    return preset if preset != "auto" else os.environ.get("RPMLIB_PRESET") or "cpu"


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

"""From what a user gives to complete settings: the preset, then their values, then the checks.

Nothing here needs the data.
"""

from dataclasses import replace
from typing import Any

import torch

from rpmlib import workspace
from rpmlib.config import as_list, fill
from rpmlib.data.datasets import dataset_name, has_generated_part
from rpmlib.models.registry import model_code
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.puzzles.layouts import LAYOUTS, layout_names
from rpmlib.training import distributed
from rpmlib.training.augment import augment_name
from rpmlib.training.building import checked_options, construct
from rpmlib.training.evaluation import check_shape
from rpmlib.training.hardware import choose_device, compile_obstacle, uses_bf16
from rpmlib.training.memory import explaining_out_of_memory
from rpmlib.training.objective import NEEDS, extra_loss_names
from rpmlib.training.presets import preset_name, with_preset
from rpmlib.training.probe import probe_scores, same_scores
from rpmlib.training.settings import Settings
from rpmlib.training.transfer import freeze


def resolve(given: dict[str, Any], here: bool = True) -> tuple[Settings, torch.device]:
    """Unset `here` for a run on another machine, whose device is then taken on trust."""
    code = model_code(given.get("model", Settings.model))
    has_loss = callable(getattr(code.cls, "loss", None))
    preset = preset_name(str(given.get("preset", "auto")))
    values = with_preset(code.base, preset, ({"loss": "own"} if has_loss else {}) | given)
    dataset = dataset_name(values.get("dataset", Settings.dataset))
    init = getattr(values.get("init"), "folder", values.get("init"))
    values |= {
        "model": code.name,
        "preset": preset,
        "dataset": dataset,
        "options": checked_options(code, values["options"]),
        "layouts": _layouts(values.get("layouts", "all"), dataset),
        "init": str(workspace.locate(str(init))) if init else None,
        "freeze": ",".join(sorted(map(str, as_list(values.get("freeze"))))),
        "augment": augment_name(values.get("augment")),
    }
    settings = fill(Settings, values, "parameter")

    generated = has_generated_part(dataset)
    if (settings.fresh and dataset not in DATASET_TITLES) or (
        not generated and ("per_layout" in given or settings.data_seed)
    ):
        raise ValueError(
            "fresh, per_layout and data_seed are for generated datasets, not for files"
        )
    if not generated:
        settings = replace(settings, per_layout=None)
    if settings.fresh and settings.train_puzzles:
        raise ValueError("a fresh stream has no end, so it cannot have train_puzzles")
    if settings.epochs is None and settings.steps is None:
        raise ValueError(f"preset {preset} gives neither epochs nor steps")
    if settings.loss == "own" and not has_loss:
        raise ValueError(f"loss is 'own', but {code.name} has no loss method; choose ce or bce")

    with torch.random.fork_rng([]):
        settings = _suited_to_model(settings, construct(code, settings.options), given)
    return _on_devices(settings, here)


def _layouts(layouts: Any, dataset: str) -> str:
    if str(layouts).lower() == "all":
        return "all"
    names = layout_names(layouts if isinstance(layouts, list | tuple) else str(layouts))
    return "all" if names == tuple(LAYOUTS) and dataset in DATASET_TITLES else ",".join(names)


def _suited_to_model(settings: Settings, model: Any, given: dict[str, Any]) -> Settings:
    """Call the model once, to see that it works and offers what the settings need."""
    name = type(model).__name__
    with explaining_out_of_memory(f"{settings.model} is too large; choose smaller options"):
        extra_loss_names(model)
        scores = probe_scores(model)
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise ValueError(
            f"{settings.model} has no parameters to train; score it with rpmlib.evaluate"
        )
    freeze(model, settings.freeze)
    if settings.loss == "own":
        loss = model.eval().loss(torch.tensor(scores), torch.zeros(len(scores), dtype=torch.long))
        check_shape(model, "loss", loss, (), "the batch's mean loss")

    while lacking := [need for need in NEEDS[settings.supervision] if not hasattr(model, need)]:
        settings = less_supervised(settings, given, f"{name} has no {' and '.join(lacking)}")
    trained_methods = list(NEEDS[settings.supervision][:1])
    if settings.row_weight:
        if not hasattr(model, "scores_and_rows"):
            raise ValueError(f"row_weight needs scores_and_rows, which {name} lacks")
        trained_methods.append("scores_and_rows")
    for method in trained_methods:
        if not same_scores(scores, probe_scores(model, method)):
            raise ValueError(
                f"{name}.forward and {name}.{method} give different scores. The model would be "
                "trained on one and tested on the other: have forward return the same"
            )
    return settings


def less_supervised(settings: Settings, given: dict[str, Any], why: str) -> Settings:
    """Fall back to fewer labels if the preset asked for them. If the user did, raise an error."""
    less: Any = "rules" if settings.supervision == "attributes" else "answers"
    if "supervision" in given:
        raise ValueError(f"supervision is {settings.supervision!r}, but {why}; choose {less}")
    distributed.say(f"Training from {'answers alone' if less == 'answers' else less}, since {why}.")
    return replace(settings, supervision=less)


def _on_devices(settings: Settings, here: bool) -> tuple[Settings, torch.device]:
    if (launched := distributed.launched_size()) is not None:
        if settings.devices not in (1, launched):
            raise ValueError(
                f"devices is {settings.devices}, but torchrun started {launched} processes"
            )
        settings = replace(settings, devices=launched)
    if settings.batch_size % settings.devices:
        raise ValueError(
            f"batch_size {settings.batch_size} cannot be shared equally "
            f"among {settings.devices} devices"
        )
    if here:
        device = choose_device(settings.device, settings.devices)
        uses_bf16(settings.precision, device)
    else:
        device = torch.device("cuda" if settings.device.startswith("cuda") else "cpu")
    if here and settings.compile and (obstacle := compile_obstacle(device)):
        raise ValueError(f"compile is true, but {obstacle}; choose false")
    return replace(settings, device=device.type, compile=bool(settings.compile)), device

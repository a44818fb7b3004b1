"""Build a model from its name and options."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from torch import nn

from rpmlib import workspace
from rpmlib.models.registry import MODELS, model_class
from rpmlib.training.settings import preset_name, preset_values
from rpmlib.training.values import as_it_reads, as_mapping, check_names, convert, fill


def build_model(
    model: str = "hcv_arr", preset: str = "auto", options: Mapping[str, Any] | None = None
) -> nn.Module:
    """Return an untrained model at a preset's sizes.

    It maps floats in [0, 1], (B, 16, S, S) with S = `model.image_size`, to scores (B, 8).
    """
    model = located(model)
    model_class(model)
    own = as_mapping(options, "options")
    return construct(model, preset_values(model, preset_name(preset))["options"] | own)


def located(model: str) -> str:
    """Make the file of a user's own model absolute."""
    file, colon, name = model.rpartition(":")
    return f"{workspace.locate(file)}:{name}" if colon and file.endswith(".py") else model


def construct(model: str, options: Mapping[str, Any]) -> nn.Module:
    cls, options = model_class(model), checked_options(model, options)
    module: nn.Module = cls(cls.Config(**options)) if model in MODELS else cls(**options)
    size = getattr(module, "image_size", None)
    if not isinstance(size, int) or size < 1:
        raise ValueError(f"{model} has image_size {size!r}; set it to its panels' side, such as 80")
    return module


def checked_options(model: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with their right types; for a registered model, all of them."""
    cls = model_class(model)
    if model in MODELS:
        return dataclasses.asdict(fill(cls.Config, options, "option"))
    signature = inspect.signature(cls if cls.__init__ is not nn.Module.__init__ else lambda: None)
    known = signature.parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in known.values()):
        check_names(options, known, "option")
    try:
        signature.bind(**options)
    except TypeError as error:
        raise ValueError(f"{model}: {error}; give it in `options`") from None
    return {name: _own_value(value, known.get(name), name) for name, value in options.items()}


def _own_value(value: Any, parameter: inspect.Parameter | None, name: str) -> Any:
    """Type an option of a user's class as its annotation or default suggests, or as it reads."""
    plain = {kind.__name__: kind for kind in (bool, int, float, str)}
    if parameter is not None:
        annotated = getattr(parameter.annotation, "__name__", parameter.annotation)
        if annotated in plain:
            return convert(value, plain[annotated], f"option {name}")
        if isinstance(parameter.default, bool | str):
            return convert(value, type(parameter.default), f"option {name}")
    return as_it_reads(value)

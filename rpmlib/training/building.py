"""Build a model from its name and options."""

import dataclasses
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from rpmlib import workspace
from rpmlib.models.registry import MODELS, ModelCode, model_class, model_code
from rpmlib.training.evaluation import evaluating
from rpmlib.training.memory import explaining_out_of_memory
from rpmlib.training.settings import preset_name, preset_values
from rpmlib.training.values import as_it_reads, as_mapping, check_names, convert, fill

MAX_OPTION, MAX_IMAGE_SIZE, MAX_PARAMETERS = 16_384, 1024, 10**9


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
    return instantiate(model_code(model), checked_options(model, options))


def instantiate(code: ModelCode, options: Mapping[str, Any]) -> nn.Module:
    """Build a model from options that have been checked."""
    with _limited(code.name):
        if code.name in MODELS:
            _check_sizes(options)
            module: nn.Module = code.cls(code.cls.Config(**options))
        else:
            module = code.cls(**options)
        size = getattr(module, "image_size", None)
        if not isinstance(size, int) or not 1 <= size <= MAX_IMAGE_SIZE:
            raise ValueError(
                f"{code.name} has image_size {size!r}; "
                f"set it to its panels' side, such as 80 and at most {MAX_IMAGE_SIZE}"
            )
        if any(map(nn.parameter.is_lazy, module.state_dict(keep_vars=True).values())):
            with evaluating(module):  # a lazy layer makes its weights when it is first called
                module(torch.ones(2, 16, size, size))
    return module


def _check_sizes(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        numbers = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(number, int) and number > MAX_OPTION for number in numbers):
            raise ValueError(f"option {name} is {value}, above the limit of {MAX_OPTION:,}")


@contextmanager
def _limited(model: str) -> Iterator[None]:
    """Count the weights as they are made, and stop before too many have been filled in."""
    total = 0

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal total
        total += 0 if nn.parameter.is_lazy(parameter) else parameter.numel()
        if total > MAX_PARAMETERS:
            raise ValueError(f"{model} has over {MAX_PARAMETERS:,} weights; choose smaller options")

    with (
        nn.modules.module.register_module_parameter_registration_hook(count),
        explaining_out_of_memory(f"{model} is too large; choose smaller options"),
    ):
        yield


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
    read = as_it_reads(value)
    try:
        recordable = json.loads(json.dumps(read)) == read
    except TypeError:
        recordable = False
    if not recordable:
        raise ValueError(
            f"option {name} is {value!r}, which a run's record cannot hold; "
            "give numbers, switches, text, lists, or mappings with text for keys"
        )
    if parameter is None:
        return read
    annotation = parameter.annotation  # text, under `from __future__ import annotations`
    words = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    kinds = set(re.findall(r"\w+", words)) - {"typing", "Union"}
    nothing = kinds & {"None", "NoneType", "Optional"}
    if read is None and (nothing or parameter.default is None):
        return None
    for kind in (bool, int, float, str):
        if kinds - nothing == {kind.__name__}:
            return convert(value, kind, f"option {name}")
    if isinstance(parameter.default, bool | str):
        return convert(value, type(parameter.default), f"option {name}")
    return read

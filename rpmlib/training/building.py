"""Build a model from its name and options."""

import argparse
import dataclasses
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from rpmlib.config import as_it_reads, check_names, convert, fill
from rpmlib.models.registry import Model, ModelCode, model_code
from rpmlib.training.evaluation import evaluating, image_size
from rpmlib.training.memory import explaining_out_of_memory
from rpmlib.training.presets import preset_name, with_preset

MAX_OPTION, MAX_PARAMETERS = 16_384, 10**9
_NAMESPACES = ("args", "opt", "opts", "cfg", "config")  # as scripts name their parsed flags


def build_model(
    model: Model = "hcv_arr", preset: str = "auto", options: Mapping[str, Any] | None = None
) -> nn.Module:
    """Return an untrained model at a preset's sizes.

    It maps floats in [0, 1], (B, 16, S, S) with S = `model.image_size`, to scores (B, 8).
    """
    code = model_code(model)
    values = with_preset(code.base, preset_name(preset), {"options": options})
    return construct(code, values["options"])


def construct(model: Model, options: Mapping[str, Any]) -> nn.Module:
    code = model_code(model)
    return instantiate(code, checked_options(code, options))


def instantiate(code: ModelCode, options: Mapping[str, Any]) -> nn.Module:
    """Build a model from options that have been checked."""
    with _limited(code.name):
        if code.base:
            for_config, for_class = _split(code, options)
            _check_sizes(for_config)
            module: nn.Module = code.cls(code.cls.Config(**for_config), **for_class)
        elif _wants_namespace(code, options):
            module = code.cls(_Namespace(**options))
        else:
            module = code.cls(**options)
        size = image_size(module)
        if any(map(nn.parameter.is_lazy, module.state_dict(keep_vars=True).values())):
            with evaluating(module):  # a lazy layer makes its weights when it is first called
                module(torch.ones(2, 16, size, size))
    return module


class _MissingOption(ValueError, AttributeError):
    """`hasattr` and `getattr` with a default must still work on a namespace."""


class _Namespace(argparse.Namespace):
    def __getattr__(self, name: str) -> Any:
        raise _MissingOption(f"the model reads args.{name}; give {name} in `options`")


def _signature(code: ModelCode) -> inspect.Signature:
    has_own = code.cls.__init__ is not nn.Module.__init__
    return inspect.signature(code.cls if has_own else lambda: None)


def _wants_namespace(code: ModelCode, options: Mapping[str, Any]) -> bool:
    """Say whether the constructor takes its options as one object, as argparse gives them."""
    first = next(iter(_signature(code).parameters.values()), None)
    if first is None or first.kind is first.VAR_POSITIONAL or first.default is not first.empty:
        return False
    return first.name in _NAMESPACES and first.name not in options


def _split(code: ModelCode, options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A subclass of a built-in model may take arguments of its own, after `config`."""
    own = list(_signature(code).parameters)[1:]
    for_config = {name: value for name, value in options.items() if name not in own}
    return for_config, {name: value for name, value in options.items() if name in own}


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


def checked_options(code: ModelCode, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with their right types. A built-in model gets all of its own."""
    signature, typed, first = _signature(code), {}, []
    known = signature.parameters
    if code.base:
        for_config, options = _split(code, options)
        typed, first = dataclasses.asdict(fill(code.cls.Config, for_config, "option")), [None]
    elif _wants_namespace(code, options):
        return {name: _own_value(value, None, name) for name, value in options.items()}
    elif all(parameter.kind is not parameter.VAR_KEYWORD for parameter in known.values()):
        check_names(options, known, "option")
    try:
        signature.bind(*first, **options)
    except TypeError as error:
        raise ValueError(f"{code.name}: {error}; give it in `options`") from None
    return typed | {k: _own_value(value, known.get(k), k) for k, value in options.items()}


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

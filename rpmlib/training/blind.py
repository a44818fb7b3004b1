"""Context-blind models, which see the eight candidates and eight blank panels."""

from typing import Any

import torch
from torch import Tensor, nn


def without_context(panels_BPSS: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(panels_BPSS[:, :8]), panels_BPSS[:, 8:]], dim=1)


def blindfold(model: nn.Module) -> None:
    """Blank the context whenever the model is called, so that it is tested as it was trained."""
    model.register_forward_pre_hook(_blank)


def _blank(_: nn.Module, inputs: tuple[Any, ...]) -> Tensor:
    return without_context(inputs[0])

"""Changes to the pixels of training batches. Validation and the test never get them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from rpmlib import workspace
from rpmlib.config import IN_MEMORY, check_names, unset
from rpmlib.models.objects import ObjectCode
from rpmlib.models.own import import_file
from rpmlib.models.source import digest

MAX_SHIFT = 0.025  # of a panel's side: 4 pixels of 160


def shift(panels_BPSS: Tensor) -> Tensor:
    """Move all panels of each puzzle by the same few pixels, and fill in with background."""
    count, size = len(panels_BPSS), panels_BPSS.shape[-1]
    reach = max(1, round(MAX_SHIFT * size))
    padded = F.pad(panels_BPSS, [reach] * 4, value=1)
    corners = torch.randint(2 * reach + 1, (count, 2)).tolist()
    pairs = zip(padded, corners, strict=True)
    return torch.stack([panels[:, y : y + size, x : x + size] for panels, (y, x) in pairs])


def mirror(panels_BPSS: Tensor) -> Tensor:
    """Mirror half the puzzles from left to right. That can break a Progression on Position."""
    first, second = panels_BPSS.tensor_split(2)  # a batch is in random order already
    return torch.cat([first.flip(-1), second])


BUILT_IN = {"shift": shift, "mirror": mirror}


class Augmentation(NamedTuple):
    function: Callable[[Tensor], Tensor]
    digests: list[str]  # of a user's own code

    def __call__(self, panels_BPSS: Tensor) -> Tensor:
        changed = self.function(panels_BPSS)
        if not isinstance(changed, Tensor) or changed.shape != panels_BPSS.shape:
            found = tuple(changed.shape) if isinstance(changed, Tensor) else type(changed).__name__
            raise ValueError(
                f"augment returned {found}; expected panels of the shape that it was given, "
                f"{tuple(panels_BPSS.shape)}"
            )
        return changed


def augment_name(augment: Any) -> str | None:
    """Return what a run records of it."""
    if callable(augment):
        return IN_MEMORY + getattr(augment, "__name__", type(augment).__name__)
    if unset(augment):
        return None
    file, _, name = str(augment).rpartition(":")
    if file.endswith(".py"):
        return f"{workspace.locate(file)}:{name}"
    check_names([augment], ["none", *BUILT_IN, "my_file.py:function"], "augment")
    return str(augment)


def augmentation(augment: Any) -> Augmentation | None:
    """Find it from a function, or from the name that `augment_name` gave."""
    if augment is None:
        return None
    if callable(augment):
        return Augmentation(augment, [ObjectCode(augment).digest])
    if augment in BUILT_IN:
        return Augmentation(BUILT_IN[augment], [])
    path, _, name = augment.rpartition(":")
    file = import_file(workspace.locate(path))
    if not callable(function := getattr(file.module, name, None)):
        raise ValueError(f"augment: {path} has no function named {name!r}")
    return Augmentation(function, [name, *sorted(digest(s.text) for s in file.sources.values())])

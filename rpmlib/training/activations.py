"""What a model's layers compute, as arrays for a probe."""

from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from rpmlib.config import check_names
from rpmlib.data.collection import Puzzles, as_puzzles
from rpmlib.data.puzzle import Puzzle
from rpmlib.training.evaluation import evaluating, input_batches
from rpmlib.training.memory import explaining_out_of_memory


def activations(
    model: nn.Module, puzzles: Puzzles | Puzzle, layer: str, batch_size: int = 32
) -> Any:
    """Return the output of the submodule of that name, with the puzzles on the first axis.

    A layer that sees each panel or candidate alone gives (N, 16, ...) or (N, 8, ...). One that
    returns several tensors, or is called several times, gives a list of arrays.
    """
    puzzles, modules = as_puzzles(puzzles), dict(model.named_modules(remove_duplicate=False))
    if layer not in modules:
        parent = max((n for n in modules if f"{layer}.".startswith(f"{n}.")), key=len, default="")
        beside = [f"{parent}.{name}".lstrip(".") for name, _ in modules[parent].named_children()]
        check_names([layer], beside, "layer")
    if not puzzles:
        raise ValueError("no puzzle matches this selection, so there are no activations")
    outputs: list[Tensor] = []

    def keep(_: nn.Module, __: Any, output: Any) -> None:
        # Copied, since the next layer may work in place.
        outputs.extend(
            x.float().cpu().clone() for x in tree_leaves(output) if isinstance(x, Tensor)
        )

    arrays: list[Any] = []
    with (
        evaluating(model),
        modules[layer].register_forward_hook(keep),
        explaining_out_of_memory(f"the activations of {layer} are too large; take fewer puzzles"),
    ):
        for rows, panels in input_batches(model, puzzles, batch_size):
            outputs.clear()
            model(panels)
            parts = [_by_puzzle(output, len(panels), layer) for output in outputs]
            if not parts:
                raise ValueError(f"{layer} is never called itself; choose one of its parts")
            arrays = arrays or [np.empty((len(puzzles), *x.shape[1:]), np.float32) for x in parts]
            for array, part in zip(arrays, parts, strict=True):
                array[rows] = part.numpy()
    return arrays[0] if len(arrays) == 1 else arrays


def _by_puzzle(output: Tensor, count: int, layer: str) -> Tensor:
    if not output.ndim or len(output) % count:
        raise ValueError(f"{layer} gives shape {tuple(output.shape)}, which is not one a puzzle")
    return output if len(output) == count else output.unflatten(0, (count, -1))

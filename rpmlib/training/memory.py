"""How many puzzles fit in memory at once, and what to say when too many were tried."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from rpmlib.training.settings import Settings

CPU_BYTES = 12 << 30  # a fixed allowance, so that every CPU splits a batch alike
# The backward pass, the kernels' workspaces and fragmentation need room beside what is saved.
HEADROOM = 1.5
COPIES_OF_WEIGHTS = 4  # the weights, their gradients and two moments


def bytes_a_puzzle(model: Any) -> int:
    """Measure what a forward pass in fp32 keeps for the backward pass. It changes the model."""
    panels = torch.rand(2, 16, model.image_size, model.image_size)
    saved = {panels.data_ptr(): panels.untyped_storage()}

    def note(tensor: Tensor) -> Tensor:
        if tensor.layout == torch.strided:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        model.train()(panels)
    weights = {parameter.data_ptr() for parameter in model.parameters()}
    return sum(storage.nbytes() for at, storage in saved.items() if at not in weights) // 2


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return CPU_BYTES
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def fitting_puzzles(model: Any, free: int) -> int:
    """Return how many puzzles a training step can take at once. It changes the model."""
    weights = COPIES_OF_WEIGHTS * sum(parameter.nbytes for parameter in model.parameters())
    return max(2, int((free - weights) / (HEADROOM * bytes_a_puzzle(model))))


def micro_batch_for(
    spare_model: Callable[[], Any], settings: Settings, device: torch.device
) -> int:
    """Return the user's choice, or else as much of one device's share of a batch as fits."""
    if settings.micro_batch:
        return settings.micro_batch
    with torch.random.fork_rng([]):
        fitting = fitting_puzzles(spare_model(), free_bytes(device))
    return min(fitting, settings.batch_size // settings.devices)


def is_out_of_memory(error: BaseException | None) -> bool:
    on_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return on_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError)


@contextmanager
def explaining_out_of_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise ValueError(f"out of memory: {advice}") from None
        raise

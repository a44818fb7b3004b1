"""Changes to the allocator and to the layout of weights, which alter nothing but the rounding."""

import ctypes
import platform

import torch
from torch import Tensor, nn

from rpmlib.models.blocks import Conv


def keep_freed_memory() -> None:
    """Stop glibc from handing big tensors back to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for parameter in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(parameter, 2**31 - 1)


def use_channels_last(model: nn.Module) -> None:
    for layer in model.modules():
        if isinstance(layer, Conv):
            # Not `contiguous`, which leaves a kernel for one channel as it is.
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)


def guard_pointwise_convolutions(model: nn.Module) -> None:
    """Without AVX-512, the backward pass of a strided 1x1 convolution corrupts the heap if its
    maps are channels-last and have fewer than 8 channels. `Conv` never calls that kernel."""

    def in_plain_layout(x: Tensor) -> Tensor:
        return x.clone(memory_format=torch.contiguous_format)

    for layer in model.modules():
        if isinstance(layer, nn.Conv2d) and not isinstance(layer, Conv):
            strided_pointwise = layer.kernel_size == (1, 1) and layer.stride != (1, 1)
            if strided_pointwise and layer.in_channels // layer.groups < 8:
                layer.weight.data = in_plain_layout(layer.weight.data)
                layer.register_forward_pre_hook(lambda _, inputs: in_plain_layout(inputs[0]))

"""One step of training, with the speed-ups that the hardware allows."""

import math

import torch
from torch import Tensor, nn

from rpmlib.data.batches import Batch
from rpmlib.models.blocks import Conv
from rpmlib.models.registry import MODELS
from rpmlib.training.hardware import keep_freed_memory, uses_bf16
from rpmlib.training.objective import Objective
from rpmlib.training.optimizers import make_optimizers
from rpmlib.training.settings import Settings

WARM_UP, COOL_DOWN = 0.03, 0.6  # shares of the run, under the trapezoid schedule


def learning_rate(settings: Settings, step: int, steps: int, epoch: float) -> float:
    if settings.schedule == "trapezoid":
        return settings.lr * min(
            (step + 1) / (WARM_UP * steps), 1, (steps - step) / (COOL_DOWN * steps)
        )
    if settings.schedule == "halving":
        return settings.lr * settings.halve_to ** math.floor(epoch / settings.halve_every)
    return settings.lr


class Stepper:
    """A model, its losses and its optimiser. `plain` leaves out every speed-up."""

    def __init__(
        self, model: nn.Module, settings: Settings, device: torch.device, plain: bool = False
    ) -> None:
        self.device, self.micro_batch = device, settings.micro_batch
        self.objective = Objective(model, settings).to(device).train()
        self.bf16 = not plain and uses_bf16(settings.precision, device)
        if not plain:
            keep_freed_memory()
        if not plain and settings.model in MODELS:  # a user's own may not be safe in that layout
            _use_channels_last(model)
        if device.type == "cpu":
            _guard_strided_pointwise_convolutions(model)
        self.optimizers = make_optimizers(self.objective, settings, self.bf16, fused=not plain)
        self.forward: nn.Module = self.objective
        if settings.devices > 1:
            self.forward = nn.parallel.DistributedDataParallel(
                self.objective,
                gradient_as_bucket_view=True,
                find_unused_parameters=settings.model not in MODELS,  # ours have none
            )
        if settings.compile and not plain:
            # Small models on a big GPU wait on kernel launches, which CUDA graphs remove.
            whole = (settings.micro_batch or math.inf) >= settings.batch_size
            graphs = device.type == "cuda" and settings.devices == 1 and whole
            self.forward = torch.compile(
                self.forward, dynamic=False, mode="reduce-overhead" if graphs else None
            )  # type: ignore[assignment]

    def gradients(self, batch: Batch) -> Tensor:
        """Run forward and backward; return the figures of `Objective.forward`, on the device."""
        self.objective.zero_grad()
        count = len(batch[0])
        # Equal parts, none of a single puzzle, which batch norm cannot take.
        parts = min(math.ceil(count / (self.micro_batch or count)), max(count // 2, 1))
        pieces = [x.tensor_split(parts) for x in batch if x is not None]
        total = torch.zeros((), device=self.device)
        for piece in zip(*pieces, strict=True):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                loss, figures = self.forward(*piece)
            share = len(piece[0]) / count
            total = total + share * figures
            (share * loss).backward()
        return total

    def __call__(self, batch: Batch, lr: float) -> Tensor:
        figures = self.gradients(batch)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = lr
            optimizer.step()
        return figures

    def state(self) -> dict[str, Tensor]:
        """Return the weights and the optimisers' moments, flat, as safetensors wants them."""
        tensors = {f"objective.{key}": value for key, value in self.objective.state_dict().items()}
        for name, parameter in self.objective.named_parameters():
            for optimizer in self.optimizers:
                moments = optimizer.state.get(parameter, {})
                tensors |= {f"optimizer.{name}.{key}": value for key, value in moments.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.objective.load_state_dict(part(tensors, "objective"))
        names = {parameter: name for name, parameter in self.objective.named_parameters()}
        for optimizer in self.optimizers:
            for parameter in optimizer.param_groups[0]["params"]:
                saved = part(tensors, f"optimizer.{names[parameter]}")
                optimizer.state[parameter] = {
                    key: self._placed(key, value, parameter, optimizer)
                    for key, value in saved.items()
                }

    def _placed(
        self, key: str, value: Tensor, parameter: Tensor, optimizer: torch.optim.Optimizer
    ) -> Tensor:
        if key == "step":
            return value.to(self.device if optimizer.defaults.get("fused") else "cpu", copy=True)
        if value.shape == parameter.shape:  # a fused optimiser needs both laid out alike
            return torch.empty_like(parameter).copy_(value)
        return value.to(self.device, copy=True)


def _use_channels_last(model: nn.Module) -> None:
    for layer in model.modules():
        if isinstance(layer, Conv):
            # Not `contiguous`, which leaves a kernel for one channel as it is.
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)


def _guard_strided_pointwise_convolutions(model: nn.Module) -> None:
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


def part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {
        key.removeprefix(f"{prefix}."): value
        for key, value in tensors.items()
        if key.startswith(f"{prefix}.")
    }

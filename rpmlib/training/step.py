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
        self.device = device
        self.objective = Objective(model, settings).to(device).train()
        self.bf16 = not plain and uses_bf16(settings.precision, device)
        if not plain:
            keep_freed_memory()
            for layer in self.objective.modules():
                if isinstance(layer, Conv):
                    # Not `contiguous`, which leaves a kernel for one channel as it is.
                    layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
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
            graphs = device.type == "cuda" and settings.devices == 1
            self.forward = torch.compile(
                self.forward, dynamic=False, mode="reduce-overhead" if graphs else None
            )  # type: ignore[assignment]

    def gradients(self, batch: Batch) -> Tensor:
        """Run forward and backward; return the figures of `Objective.forward`, on the device."""
        self.objective.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            loss, figures = self.forward(*batch)
        figures = figures.clone()  # a CUDA graph reuses its outputs' memory
        loss.backward()
        return figures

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
                # A fused optimiser walks raw memory: lay each moment out like its parameter.
                optimizer.state[parameter] = {
                    key: value.to(
                        self.device if optimizer.defaults.get("fused") else "cpu", copy=True
                    )
                    if key == "step"
                    else torch.empty_like(parameter).copy_(value)
                    for key, value in part(tensors, f"optimizer.{names[parameter]}").items()
                }


def part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {
        key.removeprefix(f"{prefix}."): value
        for key, value in tensors.items()
        if key.startswith(f"{prefix}.")
    }

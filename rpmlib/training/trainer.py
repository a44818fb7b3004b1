"""The pieces of a training step: its batch, its forward pass and its optimisers."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rpmlib.data.batches import Batch, FreshBatches, Panels, TrainingBatches
from rpmlib.data.collection import Puzzles
from rpmlib.data.generate import fresh_puzzles
from rpmlib.models.registry import MODELS
from rpmlib.puzzles.layouts import LAYOUTS, layout_names
from rpmlib.training.fast_filters import use_fast_filters
from rpmlib.training.hardware import uses_bf16
from rpmlib.training.objective import Objective
from rpmlib.training.optimizers import make_optimizers
from rpmlib.training.settings import Settings
from rpmlib.training.speed import guard_pointwise_convolutions, keep_freed_memory, use_channels_last
from rpmlib.training.transfer import freeze


def training_batches(
    s: Settings, train: Puzzles, size: int, device: torch.device
) -> TrainingBatches | FreshBatches:
    attributes = s.supervision == "attributes"
    if s.fresh:
        layouts = tuple(LAYOUTS) if s.layouts == "all" else layout_names(s.layouts)
        make = partial(fresh_puzzles, s.dataset, layouts, key=f"{s.data_seed} {s.seed}")
        return FreshBatches(make, size, device, s.batch_size, attributes)
    panels = Panels(train, size, device)
    return TrainingBatches(
        panels, s.batch_size, s.seed, s.swap_rows, attributes, s.shuffle_candidates
    )


class Trainer:
    """A model, with its losses and its optimisers. `plain` leaves out every speed-up."""

    def __init__(
        self,
        model: Any,
        settings: Settings,
        device: torch.device,
        micro_batch: int,
        plain: bool = False,
    ) -> None:
        self.model, self.device, self.micro_batch = model, device, micro_batch
        self.objective = Objective(model, settings).to(device).train()
        freeze(model, settings.freeze)
        self.bf16 = not plain and uses_bf16(settings.precision, device)
        if not plain:
            keep_freed_memory()
        if not plain and issubclass(type(model), tuple(MODELS.values())):
            use_channels_last(model)  # a user's own may not be safe in that layout
        if device.type == "cpu":
            guard_pointwise_convolutions(model)
        if device.type == "cpu" and not plain:
            use_fast_filters(model)
        self.optimizers = make_optimizers(self.objective, settings, self.bf16, fused=not plain)

        self._wrapped: Any = self.objective
        if settings.devices > 1:
            self._wrapped = nn.parallel.DistributedDataParallel(
                self.objective,
                gradient_as_bucket_view=True,
                find_unused_parameters=settings.model not in MODELS,  # ours have none
            )
        if settings.compile and not plain:
            # Small models on a big GPU wait on kernel launches, which CUDA graphs remove.
            whole = micro_batch >= settings.batch_size
            graphs = device.type == "cuda" and settings.devices == 1 and whole
            mode = "reduce-overhead" if graphs else None
            self._wrapped = torch.compile(self._wrapped, dynamic=False, mode=mode)

    def forward(self, batch: Batch) -> Iterator[tuple[Tensor, Tensor]]:
        """Clear the gradients. Then yield each micro-batch's share of the loss and the metrics."""
        self.objective.zero_grad()
        count = len(batch.panels)
        # Equal parts, none of a single puzzle, which batch norm cannot take.
        parts = min(math.ceil(count / self.micro_batch), max(count // 2, 1))
        for part in zip(*(x.tensor_split(parts) for x in batch if x is not None), strict=True):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                loss, metrics = self._wrapped(*part)
            share = len(part[0]) / count
            yield share * loss, share * metrics

    def step(self, lr: float) -> None:
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = lr
            optimizer.step()

    def state_dict(self) -> dict[str, Tensor]:
        """Return the weights and the optimisers' moments, flat, as safetensors wants them."""
        tensors = with_prefix("objective", self.objective.state_dict())
        for name, parameter in self.objective.named_parameters():
            for optimizer in self.optimizers:
                tensors |= with_prefix(f"optimizer.{name}", optimizer.state.get(parameter, {}))
        return tensors

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        self.objective.load_state_dict(without_prefix("objective", tensors))
        names = {parameter: name for name, parameter in self.objective.named_parameters()}
        saved: dict[str, dict[str, Tensor]] = {name: {} for name in names.values()}
        for path, value in without_prefix("optimizer", tensors).items():
            name, _, key = path.rpartition(".")
            saved[name][key] = value
        for optimizer in self.optimizers:
            step_device = self.device if optimizer.defaults.get("fused") else "cpu"
            for parameter in optimizer.param_groups[0]["params"]:
                for key, value in saved[names[parameter]].items():
                    if key != "step" and value.shape == parameter.shape:
                        # A fused optimiser needs a moment laid out like its parameter.
                        placed = torch.empty_like(parameter).copy_(value)
                    else:
                        placed = value.to(step_device if key == "step" else self.device, copy=True)
                    optimizer.state[parameter][key] = placed


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{key}": value for key, value in tensors.items()}


def without_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}."
    return {key.removeprefix(start): v for key, v in tensors.items() if key.startswith(start)}

"""The optimisers that a run can ask for, and the schedules of their rate."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from rpmlib.training.settings import Settings
from rpmlib.training.soap import Soap

WARM_UP, COOL_DOWN = 0.03, 0.6  # shares of the run, under the trapezoid schedule
MUON_RATE = 3  # times `lr`, so that one rate suits both halves
MUON_MOMENTUM = 0.95


def learning_rate(settings: Settings, step: int, steps: int, epoch: float) -> float:
    if settings.schedule == "trapezoid":
        rising, falling = (step + 1) / (WARM_UP * steps), (steps - step) / (COOL_DOWN * steps)
        return settings.lr * min(rising, 1, falling)
    if settings.schedule == "halving":
        return settings.lr * settings.halve_to ** math.floor(epoch / settings.halve_every)
    return settings.lr


def make_optimizers(
    module: nn.Module, settings: Settings, bf16: bool, fused: bool
) -> list[torch.optim.Optimizer]:
    """`muon` and `soap` take the weights of linear layers and convolutions, and AdamW the rest."""
    for_matrices = {"muon": Muon, "soap": Soap}.get(settings.optimizer)
    layers = [m for m in module.modules() if isinstance(m, nn.Linear | nn.Conv1d | nn.Conv2d)]
    matrices = dict.fromkeys(
        m.weight
        for m in layers
        if for_matrices and isinstance(m.weight, nn.Parameter) and len(m.weight) > 1
    )
    optimizers: list[torch.optim.Optimizer] = []
    if rest := [p for p in module.parameters() if p not in matrices]:
        optimizers.append(_standard(rest, settings, fused))
    if for_matrices and matrices:
        dtype = torch.bfloat16 if bf16 else torch.float32
        optimizers.append(for_matrices(list(matrices), settings.lr, settings.weight_decay, dtype))
    return optimizers


def _standard(parameters: list[Any], s: Settings, fused: bool) -> torch.optim.Optimizer:
    if s.optimizer == "sgd":
        return torch.optim.SGD(parameters, s.lr, s.momentum, weight_decay=s.weight_decay)
    betas = s.momentum, s.beta2
    if s.optimizer == "radam":
        return torch.optim.RAdam(parameters, s.lr, betas, weight_decay=s.weight_decay)
    adam = torch.optim.Adam if s.optimizer == "adam" else torch.optim.AdamW
    return adam(parameters, s.lr, betas, weight_decay=s.weight_decay, fused=fused)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with each matrix's update made nearly orthogonal (Jordan et al., 2024).

    torch's own takes no convolution kernels, and works in bf16 even where that is emulated.
    """

    def __init__(
        self, matrices: list[Any], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        rate = MUON_RATE * group["lr"]
        weights = [weight for weight in group["params"] if weight.grad is not None]
        if not weights:
            return
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MUON_MOMENTUM)
        nesterov = torch._foreach_lerp(gradients, momenta, MUON_MOMENTUM)
        torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])

        # Matrices of one shape go together, since a GPU waits for each kernel's launch.
        by_shape = defaultdict(list)
        for weight, direction in zip(weights, nesterov, strict=True):
            by_shape[direction.flatten(1).shape].append((weight, direction.flatten(1)))
        for (rows, columns), pairs in by_shape.items():
            own, directions = zip(*pairs, strict=True)
            matrices = orthogonalised(torch.stack(directions), self.dtype).to(own[0].dtype)
            updates = [matrix.reshape_as(w) for matrix, w in zip(matrices, own, strict=True)]
            torch._foreach_sub_(list(own), updates, alpha=rate * max(1, rows / columns) ** 0.5)


def orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring all singular values of a stack of matrices near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, dtype).mT
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x

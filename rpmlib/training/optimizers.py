"""The optimisers that a run can ask for."""

from typing import Any

import torch
from torch import Tensor, nn

from rpmlib.training.settings import Settings

MUON_RATE = 3  # times `lr`, so that one rate suits both halves
MUON_MOMENTUM = 0.95


def make_optimizers(
    module: nn.Module, settings: Settings, bf16: bool, fused: bool
) -> list[torch.optim.Optimizer]:
    """`muon` is Muon for the weights of linear layers and convolutions, and AdamW for the rest."""
    layers = [m for m in module.modules() if isinstance(m, nn.Linear | nn.Conv1d | nn.Conv2d)]
    matrices = dict.fromkeys(
        m.weight
        for m in layers
        if settings.optimizer == "muon" and isinstance(m.weight, nn.Parameter) and len(m.weight) > 1
    )
    optimizers: list[torch.optim.Optimizer] = []
    if rest := [p for p in module.parameters() if p not in matrices]:
        optimizers.append(_standard(rest, settings, fused))
    if matrices:
        optimizers.append(
            Muon(
                list(matrices),
                settings.lr,
                settings.weight_decay,
                torch.bfloat16 if bf16 else torch.float32,
            )
        )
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
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            momentum = state["momentum"].lerp_(weight.grad, 1 - MUON_MOMENTUM)
            update = orthogonalised(
                weight.grad.lerp(momentum, MUON_MOMENTUM).flatten(1), self.dtype
            )
            tall = max(1, update.shape[0] / update.shape[1]) ** 0.5
            weight.mul_(1 - rate * group["weight_decay"]).sub_(
                update.reshape(weight.shape), alpha=rate * tall
            )


def orthogonalised(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring all singular values near 1, by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T, dtype).T
    x = (matrix / (matrix.norm() + 1e-7)).to(dtype)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x

"""SOAP (Vyas et al., 2024): Adam, run in the eigenbases of each matrix's gradients.

Directions in which gradients are small but steady then learn as fast as the large ones. A shape's
corners are such a direction, beside its grey and its size.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM, DECAY = 0.95, 0.99  # of the gradient's mean; of its squares and covariances
REFRESH = 20  # steps between updates of the bases, after the first REFRESH // 2
LONGEST_SIDE = 2048  # a longer side of a matrix keeps its own basis


class Soap(torch.optim.Optimizer):
    def __init__(
        self, matrices: list[Any], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype  # of the products

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is not None:
                update = self._update(weight.grad.flatten(1), self.state[weight])
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.view(weight.shape), alpha=group["lr"])

    def _update(self, gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
        sides = [side for side in (0, 1) if gradient.shape[side] <= LONGEST_SIDE]
        if not state:
            state["step"] = torch.zeros(())
            state["mean"], state["square"] = (gradient.new_zeros(gradient.shape) for _ in range(2))
            for side in sides:
                eye = torch.eye(gradient.shape[side], device=gradient.device)
                state[f"covariance{side}"], state[f"basis{side}"] = 0 * eye, eye
        step, rounded = int(state["step"].add_(1)), gradient.to(self.dtype)
        for side in sides:
            product = rounded.T @ rounded if side else rounded @ rounded.T
            state[f"covariance{side}"].lerp_(product.float(), 1 - DECAY)
            if step < REFRESH // 2 or step % REFRESH == 0:
                _refresh(state, side)

        bases = {side: state[f"basis{side}"].to(self.dtype) for side in sides}
        state["mean"].lerp_(gradient, 1 - MOMENTUM)
        state["square"].lerp_(_rotated(rounded, bases).to(gradient.dtype).square(), 1 - DECAY)
        mean = _rotated(state["mean"].to(self.dtype), bases) / (1 - MOMENTUM**step)
        deviation = (state["square"] / (1 - DECAY**step)).sqrt() + 1e-9
        back = {side: basis.T for side, basis in bases.items()}
        return _rotated((mean / deviation).clamp(-1, 1).to(self.dtype), back).contiguous()


def _rotated(matrix: Tensor, bases: dict[int, Tensor]) -> Tensor:
    for side, basis in bases.items():
        matrix = matrix @ basis if side else basis.T @ matrix
    return matrix


def _refresh(state: dict[str, Tensor], side: int) -> None:
    """Take one step of power iteration, with the largest eigenvalues first."""
    basis = state[f"basis{side}"]
    stretched = state[f"covariance{side}"] @ basis
    order = (basis * stretched).sum(0).argsort(descending=True, stable=True)
    state["square"] = state["square"].index_select(side, order)
    basis.copy_(torch.linalg.qr(stretched[:, order]).Q)

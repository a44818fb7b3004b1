"""A contrastive loss on rows, which needs no label but the answer.

The two given rows, and the third with the right candidate, follow the same rules. Each should
find the other two among all the rows of the batch, its puzzle's seven wrong rows included.

Axes: B puzzles, L 10 rows, R the 3 right rows, D features.
"""

import torch
from torch import Tensor

TEMPERATURE = 0.04


def row_loss(rows_BLD: Tensor, targets_B: Tensor) -> Tensor:
    """Return InfoNCE on the cosines of rows that have length 1."""
    rows = rows_BLD.flatten(0, 1)
    starts_B = 10 * torch.arange(len(targets_B), device=targets_B.device)
    right_BR = torch.stack([starts_B, starts_B + 1, starts_B + 2 + targets_B], dim=1)
    logits = (rows.index_select(0, right_BR.flatten()) @ rows.T).float() / TEMPERATURE
    others = logits.scatter(1, right_BR.view(-1, 1), -torch.inf)  # a row is no match for itself
    partners = torch.stack([right_BR.roll(1, 1), right_BR.roll(2, 1)], dim=-1)
    return -others.log_softmax(-1).gather(1, partners.view(-1, 2)).mean()

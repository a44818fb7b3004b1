"""What training minimises: the loss on the answer, and the shared rule head's."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rpmlib.puzzles.symbols import MAX_RULES, NO_RULE, RULE_CLASSES
from rpmlib.training.evaluation import check_shape, checked_scores
from rpmlib.training.settings import Settings


def offers_features(model: nn.Module) -> bool:
    return hasattr(model, "scores_and_features") and hasattr(model, "feature_size")


class Objective(nn.Module):
    """A model with its losses. This is the module that is compiled, and wrapped for DDP."""

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__()
        self.model: Any = model
        self.loss, self.rule_weight = settings.loss, settings.rule_weight
        self.rule_head = None
        if settings.supervision == "rules":
            self.rule_head = nn.Linear(self.model.feature_size, MAX_RULES * RULE_CLASSES)

    def forward(self, panels: Tensor, targets: Tensor, rules: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss and, for the log, the answer loss, rule loss and share solved."""
        if self.rule_head is None:
            scores = checked_scores(self.model, panels)
            rule_loss = scores.new_zeros(())
        else:
            scores, features = self.model.scores_and_features(panels)
            check_shape(self.model, "scores_and_features", scores, (len(panels), 8), "the scores")
            check_shape(
                self.model,
                "scores_and_features",
                features,
                (len(panels), 8, self.model.feature_size),
                "the features",
            )
            of_answer = (features * _one_hot(targets).to(features.dtype).unsqueeze(-1)).sum(1)
            logits = self.rule_head(of_answer).float().view(-1, RULE_CLASSES)
            total = F.cross_entropy(logits, rules.flatten(), ignore_index=NO_RULE, reduction="sum")
            rule_loss = total / (rules != NO_RULE).sum().clamp(min=1)
        on_answer = self.answer_loss(scores.float(), targets)
        solved = (scores.argmax(1) == targets).float().mean()
        return on_answer + self.rule_weight * rule_loss, torch.stack(
            [on_answer, rule_loss, solved]
        ).detach()

    def answer_loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        if self.loss != "own":
            return answer_loss(self.loss, scores, targets)
        loss: Tensor = self.model.loss(scores, targets)
        check_shape(self.model, "loss", loss, (), "the batch's mean loss")
        return loss


def answer_loss(kind: str, scores_BK: Tensor, targets_B: Tensor) -> Tensor:
    if kind == "bce":
        return F.binary_cross_entropy_with_logits(scores_BK, _one_hot(targets_B).float())
    return F.cross_entropy(scores_BK, targets_B)


def _one_hot(targets: Tensor) -> Tensor:
    return targets.unsqueeze(1) == torch.arange(8, device=targets.device)

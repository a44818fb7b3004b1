"""What training minimises: the loss on the answer, and those of the heads that all models share."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rpmlib.puzzles.symbols import MAX_RULES, RULE_CLASSES
from rpmlib.training.attributes import AttributeHead, labelled_loss
from rpmlib.training.blind import blindfold, without_context
from rpmlib.training.evaluation import check_shape, checked_scores, model_input
from rpmlib.training.probe import probe_puzzles
from rpmlib.training.row_loss import row_loss
from rpmlib.training.settings import Settings

# What a model must offer for each kind of supervision. Each kind includes the one before it.
NEEDS = {
    "answers": (),
    "rules": ("scores_and_features", "feature_size"),
    "attributes": ("scores_and_all_features", "feature_size", "panel_feature_size"),
}


class Objective(nn.Module):
    """A model with its losses. This is the module that is compiled, and wrapped for DDP."""

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__()
        self.model: Any = model
        self.loss, self.supervision = settings.loss, settings.supervision
        self.rule_weight, self.attribute_weight = settings.rule_weight, settings.attribute_weight
        self.row_weight = settings.row_weight if settings.supervision == "answers" else 0
        self.blind = settings.blind
        if settings.blind:
            blindfold(model)
        self.metric_names = ["loss", "rule_loss", "accuracy"]
        if self.row_weight:
            self.metric_names.append("row_loss")
        if settings.supervision != "answers":
            self.rule_head = nn.Linear(model.feature_size, MAX_RULES * RULE_CLASSES)
        if settings.supervision == "attributes":
            self.attribute_head = AttributeHead(model.panel_feature_size)
            self.metric_names.append("attribute_loss")
        self.extra_names = extra_loss_names(model)
        self.metric_names += [f"{name}_loss" for name in self.extra_names]

    def forward(
        self, panels: Tensor, targets: Tensor, rules: Tensor, attributes: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the loss and, for the log, the values that `metric_names` lists."""
        scores, *features = self._outputs(panels)
        on_answer = self.answer_loss(scores.float(), targets)
        on_rules = torch.zeros_like(on_answer)
        if self.supervision != "answers":
            on_rules = self._rule_loss(features[0], targets, rules)
        loss = on_answer + self.rule_weight * on_rules
        metrics = [on_answer, on_rules, (scores.argmax(1) == targets).float().mean()]
        if self.row_weight:
            metrics.append(torch.stack([row_loss(rows, targets) for rows in features[0]]).mean())
            loss = loss + self.row_weight * metrics[-1]
        if self.supervision == "attributes":
            assert attributes is not None
            metrics.append(self.attribute_head.loss(features[1], attributes))
            loss = loss + self.attribute_weight * metrics[-1]
        if self.extra_names:
            extra = self.model.extra_losses(scores.float(), targets)
            if list(extra) != self.extra_names:
                raise ValueError(f"extra_losses gave {self.extra_names}, and now {list(extra)}")
            metrics += [value.float() for value in extra.values()]
            loss = loss + sum(extra.values())
        return loss, torch.stack(metrics).detach()

    def _outputs(self, panels: Tensor) -> Sequence[Tensor]:
        """Return the scores, then the features that the supervision needs."""
        if self.row_weight:
            return self.model.scores_and_rows(without_context(panels) if self.blind else panels)
        if self.supervision == "answers":
            return [checked_scores(self.model, panels)]
        method, count = NEEDS[self.supervision][0], len(panels)
        shapes = {"the scores": (count, 8), "the features": (count, 8, self.model.feature_size)}
        if self.supervision == "attributes":
            shapes["each panel's features"] = (count, 16, self.model.panel_feature_size)
        outputs = getattr(self.model, method)(without_context(panels) if self.blind else panels)
        if len(outputs) != len(shapes):
            raise ValueError(
                f"{type(self.model).__name__}.{method} must return {', '.join(shapes)}"
            )
        for output, (meaning, shape) in zip(outputs, shapes.items(), strict=True):
            check_shape(self.model, method, output, shape, meaning)
        return outputs

    def _rule_loss(self, features_BKD: Tensor, targets: Tensor, rules: Tensor) -> Tensor:
        of_answer = (features_BKD * _one_hot(targets).to(features_BKD.dtype).unsqueeze(-1)).sum(1)
        logits = self.rule_head(of_answer).float().view(-1, RULE_CLASSES)
        return labelled_loss(logits, rules.flatten())

    def answer_loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        if self.loss == "own":
            return self.model.loss(scores, targets)
        return answer_loss(self.loss, scores, targets)


def extra_loss_names(model: Any) -> list[str]:
    """Call `extra_losses` once, on a copy in training mode, to check it and to learn its names."""
    if not hasattr(model, "extra_losses"):
        return []
    with torch.random.fork_rng([]), torch.no_grad():
        trial = copy.deepcopy(model).train()
        scores = trial(model_input(trial, probe_puzzles()))
        losses = trial.extra_losses(scores, torch.zeros(len(scores), dtype=torch.long))
    if not isinstance(losses, dict) or not all(str(name).isidentifier() for name in losses):
        raise ValueError(f"{type(model).__name__}.extra_losses must return {{name: loss}}")
    for name, loss in losses.items():
        if name in ("rule", "row", "attribute", "val"):
            raise ValueError(f"the log has a {name}_loss already; give yours another name")
        check_shape(model, "extra_losses", loss, (), f"the batch's mean {name} loss")
    return list(losses)


def answer_loss(kind: str, scores_BK: Tensor, targets_B: Tensor) -> Tensor:
    if kind == "bce":
        return F.binary_cross_entropy_with_logits(scores_BK, _one_hot(targets_B).float())
    return F.cross_entropy(scores_BK, targets_B)


def _one_hot(targets: Tensor) -> Tensor:
    return targets.unsqueeze(1) == torch.arange(8, device=targets.device)

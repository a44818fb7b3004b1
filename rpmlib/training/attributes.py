"""Attribute supervision: from a panel's features, say what stands in each of RAVEN's slots."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rpmlib.puzzles.layouts import GREYS, SIZES, SLOTS, TYPE_NAMES
from rpmlib.puzzles.symbols import NO_LABEL

CLASSES = (1 + len(TYPE_NAMES), len(SIZES), len(GREYS))  # Type 0 is an empty slot


def labelled_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean cross-entropy over the labels that are given, or 0 if none is."""
    total = F.cross_entropy(logits, labels, ignore_index=NO_LABEL, reduction="sum")
    return total / (labels != NO_LABEL).sum().clamp(min=1)


class AttributeHead(nn.Linear):
    def __init__(self, features: int) -> None:
        super().__init__(features, sum(CLASSES) * len(SLOTS))

    def loss(self, features_BPD: Tensor, labels_BPAS: Tensor) -> Tensor:
        """Return the mean cross-entropy over Type, Size and Color, of those that are labelled."""
        logits_NCS = self(features_BPD).float().view(-1, sum(CLASSES), len(SLOTS))
        labels_NAS = labels_BPAS.flatten(0, 1).long()
        pairs = zip(logits_NCS.split(CLASSES, dim=1), labels_NAS.unbind(1), strict=True)
        losses = [labelled_loss(logits, labels) for logits, labels in pairs]
        return torch.stack(losses).mean()

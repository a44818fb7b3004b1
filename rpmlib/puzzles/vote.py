"""The shortcut: pick the most typical candidate, and never look at the context."""

from collections import Counter
from collections.abc import Sequence

from rpmlib.puzzles.symbols import Panel


def votes(candidates: Sequence[Panel]) -> list[int]:
    """Count, for each candidate, how often the others agree with it on an attribute."""
    traits = [
        [
            (c, name, value)
            for c, group in enumerate(panel)
            for name, value in enumerate([len(group.Position), *map(frozenset, group[:4])])
        ]
        for panel in candidates
    ]
    tally = Counter(trait for own in traits for trait in own)
    return [sum(tally[trait] - 1 for trait in own) for own in traits]


def majority_vote(candidates: Sequence[Panel]) -> int:
    counts = votes(candidates)
    return counts.index(max(counts))

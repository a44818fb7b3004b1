"""A-I-RAVEN's regimes hold out what they say, and nothing else."""

from collections import defaultdict

import pytest

import rpmlib
from rpmlib.data.generate import fresh_puzzles
from rpmlib.puzzles.checker import solve
from rpmlib.puzzles.layouts import LAYOUTS
from rpmlib.puzzles.regimes import REGIMES

C, P, A, D = "Constant", "Progression", "Arithmetic", "Distribute_Three"
ALL = {"Position": {C, P, A, D}, "Type": {C, P, D}, "Size": {C, P, A, D}, "Color": {C, P, A, D}}
TRAINED = {
    "color": {"Color": C},
    "size": {"Size": C},
    "type": {"Type": C},
    "position": {"Position": C},
    "color_size": {"Color": C, "Size": C},
    "color_type": {"Color": C, "Type": C},
    "size_type": {"Size": C, "Type": C},
    "color_progression": {"Color": P},
    "color_arithmetic": {"Color": A},
    "color_distribute_three": {"Color": D},
}


def rules_in(puzzles):
    """Leave out the attributes that can only be Constant."""
    found = defaultdict(set)
    for puzzle in puzzles:
        for component, rules in zip(LAYOUTS[puzzle.layout].components, puzzle.rules, strict=True):
            fixed = {"Position": len(component.slots) == 1, "Color": component.name == "Out"}
            for attribute, rule in zip(ALL, rules, strict=True):
                if fixed.get(attribute):
                    assert rule.name == C
                else:
                    found[attribute].add(rule.name)
    return found


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.slow
def test_a_regime(name):
    puzzles, held = rpmlib.generate(f"airaven_{name}", 100), TRAINED[name]
    stream = fresh_puzzles(f"airaven_{name}", tuple(LAYOUTS), range(140), "")
    for seen in (puzzles.select(split="train"), puzzles.select(split="val"), stream):
        assert rules_in(seen) == ALL | {attribute: {rule} for attribute, rule in held.items()}
    test = puzzles.select(split="test")
    assert rules_in(test) == ALL | {key: ALL[key] - {rule} for key, rule in held.items()}
    assert all(solve(puzzle.symbols) == [puzzle.target] for puzzle in puzzles[::3])


def test_only_grids_shift_in_position():
    assert len(REGIMES) == len(TRAINED)
    shifted = [x.short for x in LAYOUTS.values() if REGIMES["airaven_position"].shifts(x)]
    assert shifted == ["2x2", "3x3", "O-IG"]


def test_a_regime_is_a_dataset_of_its_own():
    run = rpmlib.train(model="grouped_net", dataset="airaven_size", steps=2)
    assert run.title.startswith("GroupedNet on A-I-RAVEN size (")
    assert run.folder != rpmlib.Job(model="grouped_net", steps=2).folder
